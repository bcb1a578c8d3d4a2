/* The first half of a round of speculation: it updates the drafters' groups, asks them for drafts, and chooses which
 * proposals the pass will verify. */
#include <string.h>

#include "base/mem.h"
#include "draft/speculator.h"
#include "draft/state.h"

/* A pass that also carries a prompt has no spare arithmetic, so extra rows are not free. There a proposal needs an even
 * chance of being accepted, and the proposals are few in proportion to the prompt's rows. */
static const float CHANCE_BESIDE_A_PROMPT = 0.5f;
enum { PROMPT_ROWS_A_PROPOSAL = 4, LEAST_PROPOSALS_BESIDE_A_PROMPT = 3 };

static const float LEAST_USEFUL_CHANCE = 0.04f, HIGHEST_FLOOR = 0.5f;

/* A backlog this short runs in a draft's first pass, at next to no cost. */
enum { SHORT_BACKLOG = 8 };

/* Nobody knows how long a reply will go on, so a backlog is computed once the drafts that it held up would have saved
 * this many times its cost. That is soon at the start of a reply. Later on, a backlog means that the drafter was not
 * needed for a long time, as in an edit, and will probably not be for long now. */
static const float FIRST_PATIENCE = 0.3f, LATER_PATIENCE = 2;

/* ---- Membership ---- */

static void join_if_out(const speculator *s, drafter_state *ds, draft_request *r, const kv_hit *hit) {
    if (!r || group_member(&ds->group, r)->state != MEMBER_OUT) return;
    if (!s->config.depth && budget_is_suspended(&ds->budget))
        group_member(&ds->group, r)->state = MEMBER_DETACHED;
    else
        group_join(&ds->group, r, hit);
}

static void update_members(const speculator *s, drafter_state *ds) {
    draft_group *g = &ds->group;
    for (uint32_t i = 0; i < g->count; i++) {
        const sched_sequence *q = g->requests[i]->sequence;
        draft_member *member = group_member(g, g->requests[i]);
        if (!q->kv.page_count || q->kv.length != member->processed) member->state = MEMBER_OUT; /* it was preempted */
    }
    group_sweep(g);
    bool takes_prompts = g->drafter->consume && !g->drafter->backlog;
    for (uint32_t i = 0; takes_prompts && i < s->plan->start_count; i++)
        join_if_out(s, ds, s->plan->starts[i].sequence->draft, &s->plan->starts[i].hit);
    for (uint32_t i = 0; i < s->stream_count; i++) join_if_out(s, ds, s->requests[i], NULL);
}

static void consume_fill(const speculator *s, drafter_state *ds) {
    int64_t began_ns = s->config.now_ns();
    group_consume_fill(&ds->group);
    ds->follow_ns += s->config.now_ns() - began_ns;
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
        for (draft_member *each = r->members; each < r->members + MAX_DRAFTERS; each++) {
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

static uint32_t long_backlog(const drafter_state *ds, draft_request *r) {
    uint32_t backlog = group_backlog(&ds->group, r);
    return backlog > SHORT_BACKLOG ? backlog : 0;
}

/* Takes back the request for a draft from each stream whose backlog is not worth computing yet. Drafting would save
 * each stream `saving` passes a round. */
static void wait_out_backlogs(speculator *s, const drafter_state *ds, float saving) {
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_request *r = s->requests[i];
        draft_member *member = group_member(&ds->group, r);
        if (!s->streams[i].depth) {
            if (member->was_called) member->forgone = 0;
            continue;
        }
        float cost = budget_backlog_cost(&ds->budget, long_backlog(ds, r));
        member->forgone += saving;
        bool is_due = member->forgone >= cost * (member->was_called ? LATER_PATIENCE : FIRST_PATIENCE);
        bool can_repay = saving * (float)(r->max_count - r->sequence->known) >= cost;
        if (!is_due || !can_repay) s->streams[i].depth = 0;
    }
}

/* Sets each stream's `depth` to the number of proposals to ask for. Returns the pl_draft_round.floor to give the
 * drafter. */
static float plan_call(speculator *s, const drafter_state *ds) {
    bool sits_out = ds->group.on_device && !s->config.depth && s->timed_rounds_due;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        const draft_member *member = group_member(&ds->group, s->requests[i]);
        depth_stream *stream = &s->streams[i];
        stream->room =
            group_is_current(&ds->group, s->requests[i]) && !sits_out ? room_for_proposals(s->requests[i]) : 0;
        stream->depth = s->config.depth ? MIN(stream->room, s->config.depth) : stream->room;
        stream->acceptance = odds_acceptance(&ds->odds, &member->record);
    }
    if (s->config.depth) return 0;
    if (budget_is_cheap(&ds->budget) && !ds->group.drafter->backlog) return LEAST_USEFUL_CHANCE;
    float costs[PL_DRAFT_MAX_DEPTH + 1];
    uint32_t deepest = budget_call_costs(&ds->budget, costs);
    depth_plan plan =
        depth_plan_draft(s->streams, s->stream_count, &s->terms, costs, deepest, budget_least_gain(&ds->budget));
    if (ds->group.drafter->backlog) wait_out_backlogs(s, ds, plan.saving / (float)s->stream_count);
    /* The plan's depth is right on average, and a chain that stays sure of itself is worth more. With several streams a
     * step costs as much for one chain as for all, so there the plan stands. */
    if (!ds->group.drafter->stops_at_floor || ds->group.on_device || s->stream_count > 1)
        return MIN(LEAST_USEFUL_CHANCE + costs[deepest] / (float)deepest / 2, HIGHEST_FLOOR);
    if (s->streams->depth) s->streams->depth = MIN(2 * s->streams->depth + 2, s->streams->room);
    return MIN(MAX(plan.break_even, LEAST_USEFUL_CHANCE), HIGHEST_FLOOR);
}

/* Proposals that stay on the device come with no confidence, so each is given the drafter's acceptance rate on that
 * request. Returns whether there are any. */
static bool rate_queued_offers(speculator *s, const drafter_state *ds) {
    bool any = false;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_member *member = group_member(&ds->group, s->requests[i]);
        for (uint32_t p = 0; member->queued && p < member->offered; p++)
            member->confidence[p] = s->streams[i].acceptance;
        any |= member->queued;
    }
    s->has_slot_offers |= any;
    return any;
}

static void call(speculator *s, drafter_state *ds, draft_call kind, float floor) {
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_member *member = group_member(&ds->group, s->requests[i]);
        if (!member->asked) continue;
        ds->backlog += long_backlog(ds, s->requests[i]);
        member->was_called = true;
        member->forgone = 0;
    }
    int64_t began_ns = s->config.now_ns();
    group_draft(&ds->group, kind, floor);
    if (rate_queued_offers(s, ds)) ds->is_queued = !await_boundary(s);
    int64_t ns = s->config.now_ns() - began_ns;
    bool counts = kind == CALL_PREVIEW || ds->was_asked;
    *(counts ? &ds->call_ns : &ds->follow_ns) += ns;
    for (uint32_t i = 0; counts && i < s->stream_count; i++) {
        draft_request *r = s->requests[i];
        const draft_member *member = group_member(&ds->group, r);
        if (!member->asked) continue;
        ds->longest_offer = MAX(ds->longest_offer, member->offered);
        r->tally.draft_calls++;
        r->tally.draft_ms += (double)ns / 1e6;
    }
    float cost = in_plain_passes(s, ns);
    if (ds->is_queued) {
        float usual[PL_DRAFT_MAX_DEPTH + 1];
        budget_call_costs(&ds->budget, usual);
        cost = MAX(cost, usual[ds->longest_offer]);
    }
    s->terms.spent += cost;
}

/* Tests an idle drafter by asking for one token. That takes no row, since it is compared with the token that the round
 * samples anyway. */
static void preview(speculator *s, drafter_state *ds) {
    bool has_preview = ds->group.drafter->preview && ds->group.drafter->consume;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_member *member = group_member(&ds->group, s->requests[i]);
        s->streams[i].depth = !has_preview && s->streams[i].room;
        if (!s->streams[i].room) continue;
        member->asked = 1;
        member->previewed = has_preview;
        ds->was_previewed = true;
    }
    if (!has_preview || !ds->was_previewed) return;
    call(s, ds, CALL_PREVIEW, 0);
}

static bool asks_for_any(const speculator *s) {
    for (uint32_t i = 0; i < s->stream_count; i++)
        if (s->streams[i].depth) return true;
    return false;
}

static bool is_preview_due(const speculator *s, const drafter_state *ds) {
    uint32_t backlog = 0;
    for (uint32_t i = 0; i < s->stream_count; i++)
        if (s->streams[i].room) backlog += group_backlog(&ds->group, s->requests[i]);
    return !s->config.depth && !s->has_prompt_rows && budget_may_preview(&ds->budget, backlog);
}

static void draft(speculator *s, drafter_state *ds) {
    const pl_drafter *d = ds->group.drafter;
    float floor = plan_call(s, ds);
    if (!asks_for_any(s) && is_preview_due(s, ds)) preview(s, ds);
    ds->was_asked = asks_for_any(s);
    bool has_round = false;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_member *member = group_member(&ds->group, s->requests[i]);
        if (!group_is_current(&ds->group, s->requests[i]) || member->previewed) continue;
        member->asked = s->streams[i].depth;
        member->in_round = member->asked || !d->consume || d->wants_candidates;
        has_round |= member->in_round;
    }
    /* draft_device gives no confidences. At a fixed depth nothing needs them, and on a device they are not worth
     * waiting for after each proposal. */
    if (has_round) call(s, ds, s->config.depth || ds->group.slots ? CALL_DRAFT_DEVICE : CALL_DRAFT, floor);
}

/* Makes a chain of the drafter's proposals. Ids that are still on the device cannot be checked against the grammar. */
static void chain_offer(const drafter_state *ds, draft_request *r, draft_chain *out) {
    const draft_member *member = group_member(&ds->group, r);
    float chances[PL_DRAFT_MAX_DEPTH];
    for (uint32_t p = 0; p < member->offered; p++)
        chances[p] = odds_chance(&ds->odds, &member->record, claim_of(r, member, p));
    guide_vet(member->queued ? &(guide){0} : r->guide, member->tokens, chances, member->offered, room_for_proposals(r),
              out);
}

/* Whether the offer begins with the same guess as the request's predicted output, which then keeps its place. */
static bool seconds_prediction(const draft_request *r, const draft_chain *offer) {
    uint32_t first = 0;
    while (first < r->chain.length && r->chain.forced >> first & 1) first++;
    return r->chosen == CHOSE_FILL && !r->chain.is_outline && first < MIN(r->chain.length, offer->length) &&
           offer->tokens[first] == r->chain.tokens[first];
}

/* Each stream keeps whichever draft has the most expected tokens: this drafter's, or the best so far. */
static void weigh_offers(speculator *s, const drafter_state *ds) {
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_request *r = s->requests[i];
        const draft_member *member = group_member(&ds->group, r);
        if (member->previewed || !member->offered) continue;
        draft_chain offer;
        chain_offer(ds, r, &offer);
        if (seconds_prediction(r, &offer) || depth_expected_tokens(offer.survival, offer.length) <=
                                                 depth_expected_tokens(r->chain.survival, r->chain.length))
            continue;
        r->chain = offer;
        r->chosen = ds->group.drafter_index;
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
        bool is_queued = r->chosen != CHOSE_FILL && r->members[r->chosen].queued;
        sched_propose(s->parts.scheduler, r->sequence, is_queued ? r->members[r->chosen].tokens : r->chain.tokens,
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
    EACH_DRAFTER(s, ds) {
        ds->call_ns = ds->follow_ns = ds->longest_offer = ds->backlog = 0;
        ds->was_asked = ds->was_previewed = ds->is_queued = false;
        update_members(s, ds);
        if (plan->fill_rows && ds->group.count) consume_fill(s, ds);
        if (!s->stream_count || !ds->group.count) continue;
        draft(s, ds);
        weigh_offers(s, ds);
        s->queued_count += ds->is_queued;
    }
    add_proposals(s);
    end_phase(s, ROUND_DRAFT);
}

bool speculator_withdraw(speculator *s) {
    if (!s->plan->proposal_rows && !s->has_slot_offers) return false;
    EACH_DRAFTER(s, ds) group_resolve(&ds->group, NULL);
    for (uint32_t i = 0; i < s->stream_count; i++) sched_propose(s->parts.scheduler, s->requests[i]->sequence, NULL, 0);
    sched_lay_out(s->parts.scheduler);
    return true;
}
