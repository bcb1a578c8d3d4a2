/* Creates and destroys a speculator, and runs the second half of a round: it tells the drafters which tokens were kept,
 * and learns how well they guess and what they cost. */
#include "draft/speculator.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "draft/lookup/lookup.h"
#include "draft/state.h"

/* A device's first passes are slow, so several are timed. */
enum { FIRST_TIMED_ROUNDS = 4, MOST_UNTIMED_ROUNDS = 64 };

static pl_status open_groups(speculator *s, pl_error *error) {
    const runner *model = s->parts.model;
    for (uint32_t i = 0; i < s->config.drafter_count; i++) {
        const pl_drafter *d = &s->config.drafters[i];
        drafter_state *ds = &s->drafters[i];
        ds->first_tap = s->tap_count;
        for (uint32_t tap = 0; tap < d->tap_count; tap++) {
            if (d->tap_layers[tap] >= model->layers + model->streams)
                return error_set(error, PL_ERR_INVALID, "drafter %s taps layer %u, but the model has %u layers",
                                 d->name, d->tap_layers[tap], model->layers);
            s->tap_layers[s->tap_count++] = d->tap_layers[tap];
        }
        ds->group = (draft_group){.drafter = d, .drafter_index = i};
        if (i && lookup_is(s->config.drafters)) ds->group.lookup = &s->drafters[0].group;
        if (s->config.slots.count) ds->group.slots = &s->config.slots;
        pl_draft_setup setup = {sizeof setup, model->vocab_size, s->parts.max_running, d->tap_count * model->width};
        TRY(group_open(&ds->group, s->parts.cache, &setup, error));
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
    pl_status status = allocated ? open_groups(s, error) : error_no_memory(error);
    if (status == PL_OK)
        *out = s;
    else
        speculator_destroy(s);
    return status;
}

void speculator_destroy(speculator *s) {
    if (!s) return;
    EACH_DRAFTER(s, ds) group_close(&ds->group);
    mem_free(s->tap_layers);
    mem_free(s->requests);
    mem_free(s->streams);
    mem_free(s->verified);
    mem_free(s);
}

void speculator_finish(speculator *s, draft_request *r) {
    EACH_DRAFTER(s, ds) group_finish(&ds->group, r);
}

void speculator_abandon(speculator *s) {
    EACH_DRAFTER(s, ds) {
        for (uint32_t i = 0; i < s->stream_count; i++)
            group_member(&ds->group, s->requests[i])->state = MEMBER_DETACHED;
        group_sweep(&ds->group);
    }
}

/* ---- The pass ---- */

void speculator_add_taps(const speculator *s, batch *rows) {
    rows->tap_layers = s->tap_layers;
    rows->tap_count = s->tap_count;
}

static bool gets_candidates(const speculator *s, const drafter_state *ds) {
    return ds->group.drafter->wants_candidates && (s->config.depth || !budget_in_debt(&ds->budget));
}

void speculator_amend_picks(speculator *s, pick *picks) {
    s->picks = picks;
    for (const sched_item *item = s->plan->items; item < s->plan->items + s->plan->batch.span_count; item++) {
        draft_request *r = item->sequence->draft;
        if (!r || !item->sequence->decoding) continue;
        pick *first = &picks[item->first_logit];
        EACH_DRAFTER(s, ds) {
            if (!gets_candidates(s, ds) || !group_member(&ds->group, r)->in_round) continue;
            for (uint32_t i = 0; i < item->logit_count; i++) first[i].wants_candidates = true;
        }
        /* The slots' contents reach the host only after work that names a slot. This pass may verify no proposal from
         * one, so a pick is told to write to the spare slot. */
        if (s->has_slot_offers && r == s->requests[0]) first->slot = (int32_t)s->config.slots.count - 1;
    }
}

static bool is_plain_round(const speculator *s) {
    return s->stream_count && !s->has_prompt_rows;
}

static void learn_from_time(speculator *s, const batch_result *result) {
    double us = (double)s->phase_ns[ROUND_VERIFY] / 1000;
    if (!s->queued_count) {
        cost_observe(&s->cost, s->plan->fill_rows + s->plan->proposal_rows, us, (double)result->experts.wait_ns / 1000);
        s->timed_rounds_due -= s->timed_rounds_due > 0;
        s->untimed_rounds = 0;
        return;
    }
    double drafts_us = us - s->cost.plain_us * s->terms.pass[s->plan->proposal_rows];
    if (++s->untimed_rounds >= MOST_UNTIMED_ROUNDS || drafts_us <= 0) s->timed_rounds_due = 1;
    EACH_DRAFTER(s, ds) if (ds->is_queued) ds->call_ns += (int64_t)(MAX(drafts_us, 0) * 1000 / s->queued_count);
}

static bool is_timed_round(const speculator *s) {
    return is_plain_round(s) && !s->follows_prompt;
}

void speculator_note_pass(speculator *s, const batch_result *result) {
    end_phase(s, ROUND_VERIFY);
    if (s->has_slot_offers) EACH_DRAFTER(s, ds) group_resolve(&ds->group, result->slots);
    if (is_timed_round(s)) learn_from_time(s, result);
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

/* Lists the target's top candidates for the requests in the drafter's round. Returns false if the drafter does not want
 * them or is in debt. */
static bool provide_candidates(speculator *s, const drafter_state *ds, const batch_result *result) {
    if (!gets_candidates(s, ds)) return false;
    for (const sched_item *item = s->plan->items; item < s->plan->items + s->plan->batch.span_count; item++) {
        draft_request *r = item->sequence->draft;
        if (r && group_member(&ds->group, r)->in_round && !r->verified_count) list_candidates(s, item, result);
    }
    return true;
}

static void update_drafter(speculator *s, drafter_state *ds, const batch_result *result) {
    draft_group *g = &ds->group;
    draft_context context = {0};
    if (g->drafter->tap_count)
        context =
            (draft_context){result->context + (size_t)ds->first_tap * s->parts.model->width, result->context_stride};
    int64_t began_ns = s->config.now_ns();
    group_commit(g, context, provide_candidates(s, ds, result));
    group_consume(g, context, false);
    ds->follow_ns += s->config.now_ns() - began_ns;
    group_consume(g, context, true);
    for (uint32_t i = 0; i < g->count; i++) {
        const sched_sequence *q = g->requests[i]->sequence;
        bool entered_page = q->kv.length / PAGE_TOKENS > g->requests[i]->position / PAGE_TOKENS;
        if (q->rows && (entered_page || !q->decoding)) group_capture(g, g->requests[i], !q->decoding);
    }
}

/* Compares the drafter's proposals with the tokens that were sampled, up to the first wrong one. A proposal can be
 * scored this way even if the pass did not verify it. */
static void score_offer(drafter_state *ds, draft_request *r) {
    draft_member *member = group_member(&ds->group, r);
    const sched_sequence *q = r->sequence;
    bool hit = true;
    for (uint32_t i = 0, position = r->pending_at + 1; hit && i < member->offered && position < q->known;
         i++, position++) {
        hit = member->tokens[i] == q->tokens[position];
        if (member->previewed)
            odds_note_guess(&ds->odds, &member->record, hit);
        else
            odds_note(&ds->odds, &member->record, claim_of(r, member, i), hit);
    }
}

static uint32_t accepted_count(const draft_request *r) {
    return r->sequence->kv.length - r->pending_at - 1;
}

/* The passes that the drafter's proposals saved, less its share of the time that all proposals added to this pass. */
static float passes_won(const speculator *s, const drafter_state *ds) {
    uint32_t verified = 0, accepted = 0, all = s->plan->proposal_rows;
    for (uint32_t i = 0; i < s->stream_count; i++) {
        if (s->requests[i]->chosen != ds->group.drafter_index) continue;
        verified += s->requests[i]->sequence->proposal_count;
        accepted += accepted_count(s->requests[i]);
    }
    if (!verified) return 0;
    return (float)accepted / (float)s->stream_count -
           (s->terms.pass[all] - s->terms.pass[0]) * (float)verified / (float)all;
}

static void settle(speculator *s, drafter_state *ds) {
    float call_cost = in_plain_passes(s, ds->call_ns), follow_cost = in_plain_passes(s, ds->follow_ns);
    bool was_called = ds->was_asked || ds->was_previewed;
    bool was_timed = s->cost.plain_us > 0 && (!ds->is_queued || is_timed_round(s));
    if (was_called && was_timed && ds->backlog)
        budget_note_backlog(&ds->budget, ds->longest_offer, ds->backlog, call_cost);
    else if (was_called && was_timed)
        budget_note_call(&ds->budget, ds->longest_offer, call_cost, ds->was_previewed);
    if (s->has_prompt_rows) return;
    budget_settle(&ds->budget, passes_won(s, ds), call_cost + follow_cost, ds->group.count && !was_called);
    if (was_called || !budget_is_suspended(&ds->budget)) return;
    for (uint32_t i = 0; i < s->stream_count; i++) group_member(&ds->group, s->requests[i])->state = MEMBER_DETACHED;
    group_sweep(&ds->group);
}

void speculator_commit(speculator *s, const batch_result *result) {
    end_phase(s, ROUND_SAMPLE);
    EACH_DRAFTER(s, ds) {
        update_drafter(s, ds, result);
        for (uint32_t i = 0; i < s->stream_count; i++) score_offer(ds, s->requests[i]);
        if (s->stream_count && !s->config.depth) settle(s, ds);
    }
    await_boundary(s);
    end_phase(s, ROUND_COMMIT);
    for (uint32_t i = 0; i < s->stream_count; i++) {
        draft_request *r = s->requests[i];
        for (round_phase p = 0; p < ROUND_PHASES; p++) r->tally.phases[p].ms += (double)s->phase_ns[p] / 1e6;
    }
}
