/* The first half of a round: seat the rows, ask the drafters, and choose what to verify. */
#include <string.h>

#include "base/mem.h"
#include "draft/state.h"

/* Beside a prompt, rows are not free: a proposal needs an even chance, and proposals may lengthen the step only so
 * much. */
static const float CHANCE_BESIDE_A_PROMPT = 0.5f;
enum { PROMPT_ROWS_A_PROPOSAL = 4, LEAST_PROPOSALS_BESIDE_A_PROMPT = 3 };

static const float LEAST_USEFUL_CHANCE = 0.04f;

/* ---- Membership ---- */

static void seat(const speculator *s, draft_unit *u, draft_request *r, const kv_hit *hit) {
    if (!r || group_seat(&u->group, r)->state != SEAT_OUT) return;
    if (!s->config.depth && ledger_is_shunned(&u->ledger))
        group_seat(&u->group, r)->state = SEAT_DETACHED;
    else
        group_join(&u->group, r, hit);
}

static void update_members(const speculator *s, draft_unit *u) {
    draft_group *g = &u->group;
    for (uint32_t row = 0; row < g->count; row++) {
        const sched_sequence *q = g->members[row]->sequence;
        draft_seat *held = group_seat(g, g->members[row]);
        if (!q->kv.page_count || q->kv.length != held->processed) held->state = SEAT_OUT; /* it was preempted */
    }
    group_sweep(g);
    for (uint32_t i = 0; g->drafter->consume && i < s->plan->start_count; i++)
        seat(s, u, s->plan->starts[i].sequence->draft, &s->plan->starts[i].hit);
    for (uint32_t i = 0; i < s->stream_count; i++) seat(s, u, s->requests[i], NULL);
}

static void consume_fill(const speculator *s, draft_unit *u) {
    int64_t began_ns = s->config.now_ns();
    group_consume_fill(&u->group);
    u->follow_ns += s->config.now_ns() - began_ns;
}

/* ---- The round's terms ---- */

/* The round's last token is sampled, so proposals stop one short of the limit. */
static uint32_t room_for_proposals(const draft_request *r) {
    return MIN(r->max_count - r->sequence->known - 1, PL_DRAFT_MAX_DEPTH);
}

static void hold_chain(depth_stream *stream, const draft_chain *c) {
    memcpy(stream->survival, c->survival, c->length * sizeof *c->survival);
    stream->length = c->length;
}

static void list_streams(speculator *s) {
    s->stream_count = 0;
    for (const sched_item *item = s->plan->items; item < s->plan->items + s->plan->batch.span_count; item++) {
        draft_request *r = item->sequence->draft;
        if (!item->sequence->decoding || !r) continue;
        for (draft_seat *each = r->seats; each < r->seats + MAX_DRAFTERS; each++) {
            each->previewed = each->queued = false;
            each->asked = each->offered = 0;
        }
        r->chosen = CHOSE_FILL;
        guide_propose(r->guide, room_for_proposals(r), &r->chain);
        hold_chain(&s->streams[s->stream_count], &r->chain);
        s->requests[s->stream_count++] = r;
    }
}

static void set_terms(speculator *s) {
    uint32_t prompt_rows = sched_prompt_rows(s->plan), fill_rows = s->plan->fill_rows;
    s->terms = (depth_terms){.most_rows = SPECULATOR_ROWS - fill_rows};
    if (s->has_prompt_rows) {
        uint32_t most = MAX(prompt_rows / PROMPT_ROWS_A_PROPOSAL, LEAST_PROPOSALS_BESIDE_A_PROMPT);
        s->terms.most_rows = MIN(most, s->terms.most_rows);
        for (uint32_t rows = 0; rows <= SPECULATOR_ROWS; rows++)
            s->terms.pass[rows] = 1 + CHANCE_BESIDE_A_PROMPT * (float)rows / (float)s->stream_count;
        return;
    }
    uint64_t context = 0;
    for (uint32_t i = 0; i < s->stream_count; i++) context += s->requests[i]->sequence->known;
    cost_select(&s->cost, s->stream_count, (uint32_t)(context / s->stream_count));
    cost_table(&s->cost, s->terms.pass);
    memmove(s->terms.pass, s->terms.pass + fill_rows, (s->terms.most_rows + 1) * sizeof *s->terms.pass);
    if (!s->cost.anchored) s->timed_rounds_due = MAX(s->timed_rounds_due, 1);
}

/* ---- Asking ---- */

/* Sets each stream's `depth` to what the drafter is asked for, and returns the floor to hint at. */
static float plan_call(speculator *s, const draft_unit *u) {
    bool sits_out = u->group.on_device && !s->config.depth && s->timed_rounds_due;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        const draft_seat *held = group_seat(&u->group, s->requests[i]);
        depth_stream *stream = &s->streams[i];
        stream->room =
            group_is_current(&u->group, s->requests[i]) && !sits_out ? room_for_proposals(s->requests[i]) : 0;
        stream->depth = s->config.depth ? MIN(stream->room, s->config.depth) : stream->room;
        stream->acceptance = odds_acceptance(&u->odds, &held->record);
    }
    if (s->config.depth) return 0;
    if (ledger_is_cheap(&u->ledger)) return LEAST_USEFUL_CHANCE;
    float costs[PL_DRAFT_MAX_DEPTH + 1];
    uint32_t deepest = ledger_call_costs(&u->ledger, costs);
    depth_plan_draft(s->streams, s->stream_count, &s->terms, costs, deepest, ledger_least_gain(&u->ledger));
    return MIN(LEAST_USEFUL_CHANCE + costs[deepest] / (float)deepest / 2, 0.5f);
}

/* Proposals on the device come with no confidence, so each gets the drafter's record on its request. */
static bool rate_queued_offers(speculator *s, const draft_unit *u) {
    bool any = false;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_seat *held = group_seat(&u->group, s->requests[i]);
        for (uint32_t p = 0; held->queued && p < held->offered; p++) held->confidence[p] = s->streams[i].acceptance;
        any |= held->queued;
    }
    s->has_slot_offers |= any;
    return any;
}

static void call(speculator *s, draft_unit *u, draft_call kind, float floor) {
    int64_t began_ns = s->config.now_ns();
    group_draft(&u->group, kind, floor);
    if (rate_queued_offers(s, u)) u->is_queued = !await_boundary(s);
    int64_t ns = s->config.now_ns() - began_ns;
    bool counts = kind == CALL_PREVIEW || u->was_asked;
    *(counts ? &u->call_ns : &u->follow_ns) += ns;
    for (uint32_t i = 0; counts && i < s->stream_count; i++) {
        draft_request *r = s->requests[i];
        const draft_seat *held = group_seat(&u->group, r);
        if (!held->asked) continue;
        u->longest_offer = MAX(u->longest_offer, held->offered);
        r->tally.draft_calls++;
        r->tally.draft_ms += (double)ns / 1e6;
    }
    float cost = in_plain_passes(s, ns);
    if (u->is_queued) {
        float usual[PL_DRAFT_MAX_DEPTH + 1];
        ledger_call_costs(&u->ledger, usual);
        cost = MAX(cost, usual[u->longest_offer]);
    }
    s->terms.spent += cost;
}

/* Tests an idle drafter with one token, which the round's sample will confirm or not. */
static void preview(speculator *s, draft_unit *u) {
    bool has_preview = u->group.drafter->preview && u->group.drafter->consume;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_seat *held = group_seat(&u->group, s->requests[i]);
        s->streams[i].depth = !has_preview && s->streams[i].room;
        if (!s->streams[i].room) continue;
        held->asked = 1;
        held->previewed = has_preview;
        u->was_previewed = true;
    }
    if (!has_preview || !u->was_previewed) return;
    call(s, u, CALL_PREVIEW, 0);
}

static bool asks_for_any(const speculator *s) {
    for (uint32_t i = 0; i < s->stream_count; i++)
        if (s->streams[i].depth) return true;
    return false;
}

static void draft(speculator *s, draft_unit *u) {
    const pl_drafter *d = u->group.drafter;
    float floor = plan_call(s, u);
    if (!asks_for_any(s) && !s->config.depth && !s->has_prompt_rows && ledger_may_preview(&u->ledger)) preview(s, u);
    u->was_asked = asks_for_any(s);
    bool has_round = false;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_seat *held = group_seat(&u->group, s->requests[i]);
        if (!group_is_current(&u->group, s->requests[i]) || held->previewed) continue;
        held->asked = s->streams[i].depth;
        held->in_round = held->asked || !d->consume || d->wants_candidates;
        has_round |= held->in_round;
    }
    /* At a fixed depth nothing needs the confidences, and on a device they are not worth a wait for each proposal. */
    if (has_round) call(s, u, s->config.depth || u->group.slots ? CALL_DRAFT_DEVICE : CALL_DRAFT, floor);
}

/* Ids that are still on the device cannot be held against a grammar. */
static void chain_offer(const draft_unit *u, draft_request *r, draft_chain *out) {
    const draft_seat *held = group_seat(&u->group, r);
    float chances[PL_DRAFT_MAX_DEPTH];
    for (uint32_t p = 0; p < held->offered; p++)
        chances[p] = odds_chance(&u->odds, &held->record, claim_of(r, held, p));
    guide_vet(held->queued ? &(guide){0} : r->guide, held->tokens, chances, held->offered, room_for_proposals(r), out);
}

/* Whether the offer only seconds the request's prediction. */
static bool seconds_prediction(const draft_request *r, const draft_chain *offer) {
    uint32_t first = 0;
    while (first < r->chain.length && r->chain.forced >> first & 1) first++;
    return r->chosen == CHOSE_FILL && !r->chain.is_outline && first < MIN(r->chain.length, offer->length) &&
           offer->tokens[first] == r->chain.tokens[first];
}

/* Each stream keeps the draft that promises most. */
static void weigh_offers(speculator *s, const draft_unit *u) {
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_request *r = s->requests[i];
        const draft_seat *held = group_seat(&u->group, r);
        if (held->previewed || !held->offered) continue;
        draft_chain offer;
        chain_offer(u, r, &offer);
        if (seconds_prediction(r, &offer) || depth_expected_tokens(offer.survival, offer.length) <=
                                                 depth_expected_tokens(r->chain.survival, r->chain.length))
            continue;
        r->chain = offer;
        r->chosen = u->group.index;
        hold_chain(&s->streams[i], &offer);
    }
}

static void add_proposals(speculator *s) {
    if (s->config.depth)
        depth_allocate_all(s->streams, s->stream_count, SPECULATOR_ROWS - s->plan->fill_rows);
    else
        depth_allocate(s->streams, s->stream_count, &s->terms);
    if (!asks_for_any(s)) return;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_request *r = s->requests[i];
        bool is_queued = r->chosen != CHOSE_FILL && r->seats[r->chosen].queued;
        sched_propose(s->parts.scheduler, r->sequence, is_queued ? r->seats[r->chosen].tokens : r->chain.tokens,
                      s->streams[i].depth);
    }
    sched_lay_out(s->parts.scheduler);
}

void speculator_propose(speculator *s, const sched_plan *plan) {
    s->plan = plan;
    s->mark_ns = s->config.now_ns();
    s->follows_prompt = s->has_prompt_rows && s->config.slots.count;
    s->has_prompt_rows = sched_prompt_rows(plan) > 0;
    s->has_slot_offers = false;
    s->queued_count = 0;
    list_streams(s);
    if (s->stream_count) set_terms(s);
    EACH_UNIT(s, u) {
        u->call_ns = u->follow_ns = u->longest_offer = 0;
        u->was_asked = u->was_previewed = u->is_queued = false;
        update_members(s, u);
        if (plan->fill_rows && u->group.count) consume_fill(s, u);
        if (!s->stream_count || !u->group.count) continue;
        draft(s, u);
        weigh_offers(s, u);
        s->queued_count += u->is_queued;
    }
    add_proposals(s);
    end_phase(s, ROUND_DRAFT);
}

bool speculator_withdraw(speculator *s) {
    if (!s->plan->proposal_rows && !s->has_slot_offers) return false;
    EACH_UNIT(s, u) group_resolve(&u->group, NULL);
    for (uint32_t i = 0; i < s->stream_count; i++) sched_propose(s->parts.scheduler, s->requests[i]->sequence, NULL, 0);
    sched_lay_out(s->parts.scheduler);
    return true;
}
