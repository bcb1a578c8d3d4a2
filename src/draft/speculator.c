/* A speculator's life, and the second half of a round: tell the drafters what stayed, and learn from it. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "draft/checkpoint.h"
#include "draft/state.h"

/* A device's first passes are slow, so several are timed. */
enum { FIRST_TIMED_ROUNDS = 4, MOST_UNTIMED_ROUNDS = 64 };

static pl_status open_units(speculator *s, pl_error *error) {
    const runner *model = s->parts.model;
    for (uint32_t i = 0; i < s->config.drafter_count; i++) {
        const pl_drafter *d = &s->config.drafters[i];
        draft_unit *u = &s->units[i];
        u->first_tap = s->tap_count;
        for (uint32_t tap = 0; tap < d->tap_count; tap++) {
            if (d->tap_layers[tap] >= model->layers)
                return error_set(error, PL_ERR_INVALID, "drafter %s taps layer %u, but the model has %u layers",
                                 d->name, d->tap_layers[tap], model->layers);
            s->tap_layers[s->tap_count++] = d->tap_layers[tap];
        }
        u->group = (draft_group){.drafter = d, .index = i, .cache = s->parts.cache};
        if (s->config.slots.count) u->group.slots = &s->config.slots;
        pl_draft_setup setup = {sizeof setup, model->vocab_size, s->parts.max_running, d->tap_count * model->width};
        TRY(group_open(&u->group, &setup, error));
    }
    return PL_OK;
}

pl_status speculator_create(const speculation_config *config, const speculator_parts *parts, speculator **out,
                            pl_error *error) {
    speculator *s = mem_zalloc(1, sizeof *s);
    if (!s) return error_no_memory(error);
    s->config = *config;
    s->parts = *parts;
    s->timed_rounds_due = FIRST_TIMED_ROUNDS;
    if (!config->now_ns) s->config.now_ns = clock_now_ns;
    size_t taps = 0;
    for (uint32_t i = 0; i < config->drafter_count; i++) taps += config->drafters[i].tap_count;
    s->tap_layers = mem_alloc(taps, sizeof *s->tap_layers);
    s->requests = mem_alloc(parts->max_running, sizeof(draft_request *));
    s->streams = mem_zalloc(parts->max_running, sizeof *s->streams);
    s->verified = mem_alloc(parts->model->max_logit_rows, sizeof *s->verified);
    bool allocated = s->tap_layers && s->requests && s->streams && s->verified;
    pl_status status = allocated ? open_units(s, error) : error_no_memory(error);
    if (status == PL_OK)
        *out = s;
    else
        speculator_destroy(s);
    return status;
}

void speculator_destroy(speculator *s) {
    if (!s) return;
    EACH_UNIT(s, u) group_close(&u->group);
    mem_free(s->tap_layers);
    mem_free(s->requests);
    mem_free(s->streams);
    mem_free(s->verified);
    mem_free(s);
}

void speculator_finish(speculator *s, draft_request *r) {
    EACH_UNIT(s, u) group_finish(&u->group, r);
}

void speculator_abandon(speculator *s) {
    EACH_UNIT(s, u) {
        for (uint32_t i = 0; i < s->stream_count; i++) group_seat(&u->group, s->requests[i])->state = SEAT_DETACHED;
        group_sweep(&u->group);
    }
}

/* ---- The pass ---- */

void speculator_add_taps(const speculator *s, batch *rows) {
    rows->tap_layers = s->tap_layers;
    rows->tap_count = s->tap_count;
}

static bool gets_candidates(const speculator *s, const draft_unit *u) {
    return u->group.drafter->wants_candidates && (s->config.depth || !ledger_in_debt(&u->ledger));
}

void speculator_amend_picks(speculator *s, pick *picks) {
    s->picks = picks;
    for (const sched_item *item = s->plan->items; item < s->plan->items + s->plan->batch.span_count; item++) {
        draft_request *r = item->sequence->draft;
        if (!r || !item->sequence->decoding) continue;
        pick *first = &picks[item->first_logit];
        EACH_UNIT(s, u) {
            if (!gets_candidates(s, u) || !group_seat(&u->group, r)->in_round) continue;
            for (uint32_t i = 0; i < item->logit_count; i++) first[i].wants_candidates = true;
        }
        /* The slots come back only with work that names one, and this pass may verify none of them. */
        if (s->has_slot_offers && r == s->requests[0]) first->slot = (int32_t)s->config.slots.count - 1;
    }
}

static bool is_plain_round(const speculator *s) {
    return s->stream_count && !s->has_prompt_rows;
}

static void learn_from_time(speculator *s) {
    double us = (double)s->phase_ns[ROUND_VERIFY] / 1000;
    if (!s->queued_count) {
        cost_observe(&s->cost, s->plan->fill_rows + s->plan->proposal_rows, us);
        s->timed_rounds_due -= s->timed_rounds_due > 0;
        s->untimed_rounds = 0;
        return;
    }
    double drafts_us = us - s->cost.plain_us * s->terms.pass[s->plan->proposal_rows];
    if (++s->untimed_rounds >= MOST_UNTIMED_ROUNDS || drafts_us <= 0) s->timed_rounds_due = 1;
    EACH_UNIT(s, u) if (u->is_queued) u->call_ns += (int64_t)(MAX(drafts_us, 0) * 1000 / s->queued_count);
}

static bool is_timed_round(const speculator *s) {
    return is_plain_round(s) && !s->follows_prompt;
}

void speculator_note_pass(speculator *s, const batch_result *result) {
    end_phase(s, ROUND_VERIFY);
    if (s->has_slot_offers) EACH_UNIT(s, u) group_resolve(&u->group, result->slots);
    if (is_timed_round(s)) learn_from_time(s);
    for (uint32_t i = 0; i < s->plan->batch.span_count; i++) {
        draft_request *r = s->plan->items[i].sequence->draft;
        if (!r) continue;
        r->first_row = s->plan->batch.spans[i].first_row;
        r->position = s->plan->batch.spans[i].position;
        r->pending_at = r->position + r->sequence->rows - 1;
        r->verified_count = 0;
    }
}

double speculator_plain_share(const speculator *s) {
    return is_plain_round(s) ? 1 / (s->terms.pass[s->plan->proposal_rows] + s->terms.spent) : 1;
}

/* ---- After it ---- */

static bool find_candidates(speculator *s, const batch_result *result, uint32_t row, pl_draft_verified *v) {
    if (result->logits)
        return sampler_top(s->parts.sampler, result->logits + row * result->logit_stride, PL_DRAFT_CANDIDATES, v->ids,
                           v->logits);
    const pick_result *picked = &result->picks[row];
    if (!s->picks[row].params || !isfinite(picked->max)) return false;
    memcpy(v->ids, picked->ids, sizeof v->ids);
    memcpy(v->logits, picked->logits, sizeof v->logits);
    return true;
}

static void list_candidates(speculator *s, const sched_item *item, const batch_result *result) {
    const sched_sequence *q = item->sequence;
    draft_request *r = q->draft;
    r->verified = s->verified + item->first_logit;
    for (uint32_t i = 0; i < item->logit_count; i++, r->verified_count++) {
        pl_draft_verified *v = &s->verified[item->first_logit + i];
        v->previous = i ? v[-1].token : q->tokens[r->pending_at - 1];
        v->token = i ? q->proposals[i - 1] : q->tokens[r->pending_at];
        if ((uint32_t)v->token >= s->parts.model->vocab_size || !find_candidates(s, result, item->first_logit + i, v))
            return;
    }
}

/* Lists them for the rows in the drafter's round, unless it cannot pay for them. */
static bool provide_candidates(speculator *s, const draft_unit *u, const batch_result *result) {
    if (!gets_candidates(s, u)) return false;
    for (const sched_item *item = s->plan->items; item < s->plan->items + s->plan->batch.span_count; item++) {
        draft_request *r = item->sequence->draft;
        if (r && group_seat(&u->group, r)->in_round && !r->verified_count) list_candidates(s, item, result);
    }
    return true;
}

static void update_drafter(speculator *s, draft_unit *u, const batch_result *result) {
    draft_group *g = &u->group;
    draft_context context = {0};
    if (g->drafter->tap_count)
        context =
            (draft_context){result->context + (size_t)u->first_tap * s->parts.model->width, result->context_stride};
    int64_t began_ns = s->config.now_ns();
    group_commit(g, context, provide_candidates(s, u, result));
    group_consume(g, context, false);
    u->follow_ns += s->config.now_ns() - began_ns;
    group_consume(g, context, true);
    for (uint32_t row = 0; row < g->count; row++) {
        const sched_sequence *q = g->members[row]->sequence;
        bool entered_page = q->kv.length / PAGE_TOKENS > g->members[row]->position / PAGE_TOKENS;
        if (q->rows && (entered_page || !q->decoding)) checkpoint_capture(g, g->members[row], !q->decoding);
    }
}

/* Every proposal up to the first wrong one has been put to the test if its position was sampled, verified or not. */
static void score_offer(draft_unit *u, draft_request *r) {
    draft_seat *seat = group_seat(&u->group, r);
    const sched_sequence *q = r->sequence;
    bool hit = true;
    for (uint32_t i = 0, position = r->pending_at + 1; hit && i < seat->offered && position < q->known;
         i++, position++) {
        hit = seat->tokens[i] == q->tokens[position];
        if (seat->previewed)
            odds_note_guess(&u->odds, &seat->record, hit);
        else
            odds_note(&u->odds, &seat->record, claim_of(r, seat, i), hit);
    }
}

static uint32_t accepted_count(const draft_request *r) {
    return r->sequence->kv.length - r->pending_at - 1;
}

/* The passes that the drafter's proposals saved, less their share of what proposals added to this one. */
static float passes_won(const speculator *s, const draft_unit *u) {
    uint32_t verified = 0, accepted = 0, all = s->plan->proposal_rows;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        if (s->requests[i]->chosen != u->group.index) continue;
        verified += s->requests[i]->sequence->proposal_count;
        accepted += accepted_count(s->requests[i]);
    }
    if (!verified) return 0;
    return (float)accepted / (float)s->stream_count -
           (s->terms.pass[all] - s->terms.pass[0]) * (float)verified / (float)all;
}

static void settle(speculator *s, draft_unit *u) {
    float call_cost = in_plain_passes(s, u->call_ns), follow_cost = in_plain_passes(s, u->follow_ns);
    bool was_called = u->was_asked || u->was_previewed;
    bool was_timed = s->cost.plain_us > 0 && (!u->is_queued || is_timed_round(s));
    if (was_called && was_timed) ledger_note_call(&u->ledger, u->longest_offer, call_cost, u->was_previewed);
    if (s->has_prompt_rows) return;
    ledger_settle(&u->ledger, passes_won(s, u), call_cost + follow_cost, u->group.count && !was_called);
    if (was_called || !ledger_is_shunned(&u->ledger)) return;
    for (uint32_t i = 0; i < s->stream_count; i++) group_seat(&u->group, s->requests[i])->state = SEAT_DETACHED;
    group_sweep(&u->group);
}

void speculator_commit(speculator *s, const batch_result *result) {
    end_phase(s, ROUND_SAMPLE);
    EACH_UNIT(s, u) {
        update_drafter(s, u, result);
        for (uint32_t i = 0; i < s->stream_count; i++) score_offer(u, s->requests[i]);
        if (s->stream_count && !s->config.depth) settle(s, u);
    }
    await_boundary(s);
    end_phase(s, ROUND_COMMIT);
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_request *r = s->requests[i];
        for (round_phase p = 0; p < ROUND_PHASES; p++) r->tally.phases[p].ms += (double)s->phase_ns[p] / 1e6;
    }
}
