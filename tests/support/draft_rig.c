#include "support/draft_rig.h"

#include <string.h>

#include "base/mem.h"
#include "draft/lookup/lookup.h"
#include "draft/model_drafter.h"
#include "support/test.h"

static int64_t now_ns;

int64_t draft_rig_now_ns(void) {
    return now_ns;
}

static void spend_pass(void *user, const batch *rows) {
    draft_rig *rig = user;
    double row_cost = rig->options.row_cost ? rig->options.row_cost : 0.11;
    double cost = 1 + 0.05 * (MIN(rows->row_count, 4) - 1) + row_cost * (MAX(rows->row_count, 4) - 4);
    now_ns += (int64_t)(PLAIN_PASS_NS * cost * (1 + rig->options.noise * test_random_float(&rig->random)));
}

static uint32_t make_drafters(draft_rig *rig) {
    const engine_config *config = &rig->parts->config;
    pl_drafter *next = rig->drafters;
    pl_error error;
    if (rig->options.lookup) assert_ok(lookup_drafter_create(next++, &error), &error);
    for (test_drafter **own = rig->options.own; own < rig->options.own + 2 && *own; own++) {
        (*own)->clock_ns = &now_ns;
        test_drafter_init(*own, config->threads, TINY_VOCAB);
        (*own)->base.wants_candidates = !(*own)->minimal;
        *next++ = (*own)->base;
    }
    if (rig->options.twin) {
        rig->twin = hash_model_create(TINY_VOCAB, 200, config->max_running + 20, config->max_running);
        if (rig->options.engine.groups.states)
            hash_model_add_groups(rig->twin, (hash_groups){.states = MODEL_DRAFTER_STATES * config->max_running});
        model_drafter_options how = {&rig->twin->base, config->vocab, config->threads, .name_space = "twin"};
        assert_ok(model_drafter_create(&how, next++, &error), &error);
    }
    return (uint32_t)(next - rig->drafters);
}

draft_rig *draft_rig_create(draft_rig_options options) {
    draft_rig *rig = test_calloc(1, sizeof *rig);
    options.engine.without_thread = true;
    options.engine.proposal_rows =
        options.lookup || options.twin || options.own[0] || options.fill ? SPECULATOR_ROWS : 0;
    rig->options = options;
    rig->parts = rig_create(options.engine);
    rig->parts->model->before_pass = spend_pass;
    rig->parts->model->user = rig;
    rig->parts->config.speculation = (speculation_config){
        rig->drafters, make_drafters(rig), options.depth, true, .now_ns = draft_rig_now_ns, .fill = options.fill};
    pl_error error;
    assert_ok(stepper_init(&rig->stepper, &rig->parts->config, &error), &error);
    return rig;
}

void draft_rig_destroy(draft_rig *rig) {
    assert_int_equal(kv_get_usage(rig->stepper.cache).live, 0);
    stepper_free(&rig->stepper);
    if (rig->options.lookup) lookup_drafter_destroy(&rig->drafters[0]);
    for (size_t i = 0; i < 2 && rig->options.own[i]; i++) test_drafter_free(rig->options.own[i]);
    if (rig->twin) {
        model_drafter_destroy(&rig->drafters[rig->parts->config.speculation.drafter_count - 1]);
        rig->twin->base.destroy(&rig->twin->base);
    }
    rig_destroy(rig->parts);
    test_free(rig);
}

engine_request *draft_rig_submit(draft_rig *rig, const request_spec *spec) {
    engine_request *r = request_create(&rig->stepper.config, spec);
    assert_non_null(r);
    stepper_add(&rig->stepper, r);
    return r;
}

/* No page is held for a proposal once its step is over, so none can cause a preemption. */
static void check_cache(const stepper *s) {
    const kv_sequence *live[64];
    size_t count = 0;
    for (const sched_sequence *q = sched_oldest(s->scheduler); q; q = q->newer) {
        assert_true(count < COUNT_OF(live) && q->kv.page_count <= ceil_div(q->known, PAGE_TOKENS));
        live[count++] = &q->kv;
    }
    pl_error error;
    assert_ok(kv_check(s->cache, live, count, &error), &error);
}

void draft_rig_step(draft_rig *rig) {
    stepper *s = &rig->stepper;
    stepper_finish_cancelled(s);
    if (!stepper_is_idle(s)) {
        stepper_plan(s);
        uint64_t preemptions = sched_get_load(s->scheduler).preemptions;
        stepper_run(s);
        assert_int_equal(sched_get_load(s->scheduler).preemptions, preemptions);
    }
    for (; s->finished; s->finished = s->finished->next_finished) request_emit_done(s->finished);
    check_cache(s);
}

static void check_identities(const pl_stats *stats) {
    const pl_spec_stats *s = stats->spec;
    if (stats->fill)
        assert_in_range(stats->fill->decode_steps, 0, s->target_calls); /* at most one a pass */
    else
        assert_int_equal(stats->generated_tokens, s->target_calls + s->accepted);
    assert_int_equal(s->forwards_saved, stats->generated_tokens - s->target_calls);
    assert_int_equal(s->drafted, s->accepted + s->rejected);
    assert_true(stats->spec_drafted == s->drafted && stats->spec_accepted == s->accepted);
    assert_true(stats->spec_passes <= MIN(s->rounds, stats->spec_draft_calls));
    assert_true(s->tokens_per_forward == (s->rounds ? (double)(s->rounds + s->forwards_saved) / s->rounds : 1));
    uint32_t drafted = 0, accepted = 0;
    for (uint32_t p = 0; p < s->position_count; p++) {
        uint32_t longer = 0;
        for (uint32_t i = 0; i < s->rounds; i++) longer += s->acceptance_lengths[i] > p;
        assert_int_equal(s->accepted_by_pos[p], longer);
        assert_in_range(s->drafted_by_pos[p], MAX(longer, 1), p ? s->drafted_by_pos[p - 1] : stats->spec_passes);
        drafted += s->drafted_by_pos[p];
        accepted += longer;
    }
    assert_true(drafted == s->drafted && accepted == s->accepted);
    for (size_t i = 0; i < s->drafter_count; i++) {
        drafted -= s->by_drafter[i].drafted;
        accepted -= s->by_drafter[i].accepted;
    }
    assert_true(!drafted && !accepted);
}

static void check_fill(const pl_stats *stats) {
    const pl_fill_stats *f = stats->fill;
    uint32_t in_spans = 0;
    for (uint32_t i = 0; i < f->events; i++) in_spans += f->span_lens[i];
    assert_true(in_spans == f->injected && f->injected == f->strict + f->echo);
    assert_int_equal(stats->generated_tokens, stats->spec_accepted + f->injected + f->decode_steps);
    assert_in_range(f->verify_accepted + (uint64_t)f->verify_rejected, f->verify_events,
                    f->verify_events * PL_DRAFT_MAX_DEPTH);
}

void draft_rig_finish(draft_rig *rig, engine_request *r, reply *out) {
    static pl_spec_stats kept;
    static pl_fill_stats kept_fill;
    while (!r->finished_us) draft_rig_step(rig);
    memset(out, 0, sizeof *out);
    while (reply_add(out, request_next(r, 0))) continue;
    assert_true(out->done && reply_phases_tile(out));
    if (out->stats.spec) {
        check_identities(&out->stats);
        kept = *out->stats.spec;
        out->stats.spec = &kept;
    }
    if (out->stats.fill) {
        check_fill(&out->stats);
        kept_fill = *out->stats.fill;
        out->stats.fill = &kept_fill;
    }
    request_destroy(r, rig->stepper.cache);
}

void draft_rig_run(draft_rig *rig, const request_spec *spec, reply *out) {
    draft_rig_finish(rig, draft_rig_submit(rig, spec), out);
}
