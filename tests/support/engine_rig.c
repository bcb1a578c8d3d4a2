#include "support/engine_rig.h"

#include <string.h>

#include "base/clock.h"
#include "base/mix.h"
#include "kernels/kernels.h"
#include "support/test.h"

static void wait_at_gate(void *user, const batch *rows) {
    (void)rows;
    engine_rig *rig = user;
    pthread_mutex_lock(&rig->lock);
    rig->passes_begun++;
    pthread_cond_broadcast(&rig->changed);
    while (rig->passes_begun > rig->passes_allowed) pthread_cond_wait(&rig->changed, &rig->lock);
    pthread_mutex_unlock(&rig->lock);
}

void rig_hold(engine_rig *rig) {
    pthread_mutex_lock(&rig->lock);
    rig->passes_allowed = rig->passes_begun;
    pthread_mutex_unlock(&rig->lock);
}

void rig_advance(engine_rig *rig, uint32_t count) {
    pthread_mutex_lock(&rig->lock);
    rig->passes_allowed += count;
    pthread_cond_broadcast(&rig->changed);
    while (rig->passes_begun <= rig->passes_allowed) pthread_cond_wait(&rig->changed, &rig->lock);
    pthread_mutex_unlock(&rig->lock);
}

void rig_resume(engine_rig *rig) {
    pthread_mutex_lock(&rig->lock);
    rig->passes_allowed = UINT64_MAX;
    pthread_cond_broadcast(&rig->changed);
    pthread_mutex_unlock(&rig->lock);
}

static uint32_t given_or(uint32_t value, uint32_t fallback) {
    return value ? value : fallback;
}

engine_rig *rig_create(rig_options options) {
    static const pl_token end_tokens[] = {TINY_END, '$'};
    engine_rig *rig = test_malloc(sizeof *rig);
    *rig = (engine_rig){
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .passes_allowed = UINT64_MAX};
    pl_error error;
    tiny_folder folder = tiny_folder_create();
    assert_ok(tokenizer_from_folder(folder.path, &rig->tokenizer, &error), &error);
    tiny_folder_remove(&folder);
    assert_ok(pool_create(given_or(options.threads, 1), &rig->threads, &error), &error);
    pool_lock_init(&rig->threads_lock);
    engine_config config = {
        .vocab = &kernels_available(0)->vocab,
        .threads = options.beside ? options.beside->threads : rig->threads,
        .threads_lock = options.beside ? options.beside->threads_lock : &rig->threads_lock,
        .tokenizer = rig->tokenizer,
        .end_tokens = end_tokens,
        .end_token_count = 2,
        .max_running = given_or(options.max_running, 8),
        .max_waiting = given_or(options.max_waiting, 64),
        .ubatch_size = given_or(options.ubatch_size, 64),
        .op_timing = options.op_timing,
        .speculation = options.speculation,
        .disk = options.disk,
    };
    rig->model = hash_model_create(TINY_VOCAB, given_or(options.pages, 200),
                                   config.max_running + config.ubatch_size + options.proposal_rows,
                                   config.max_running + 5 + options.proposal_rows);
    hash_model_add_groups(rig->model, options.groups);
    rig->model->before_pass = wait_at_gate;
    rig->model->user = rig;
    config.runner = &rig->model->base;
    rig->config = config;
    if (!options.without_thread) assert_ok(engine_create(&config, &rig->engine, &error), &error);
    return rig;
}

void rig_destroy(engine_rig *rig) {
    engine_destroy(rig->engine);
    rig->model->base.destroy(&rig->model->base);
    pool_destroy(rig->threads);
    pool_lock_destroy(&rig->threads_lock);
    tokenizer_destroy(rig->tokenizer);
    test_free(rig);
}

request_spec rig_spec(const pl_token *prompt, uint32_t prompt_count, uint32_t max_tokens) {
    sample_params greedy = sample_params_off();
    greedy.temperature = 0;
    greedy.repeat_last_n = 0;
    return (request_spec){
        .prompt = prompt,
        .prompt_count = prompt_count,
        .max_tokens = max_tokens,
        .sampling = greedy,
        .ignore_eos = true,
        .logprobs = true,
        .top_logprobs = 3,
        .cache_prompt = true,
        .t_entry_us = clock_now_us(),
    };
}

engine_request *rig_submit(engine_rig *rig, const request_spec *spec) {
    engine_request *r;
    pl_error error;
    assert_ok(engine_submit(rig->engine, spec, &r, &error), &error);
    return r;
}

void rig_finish(engine_rig *rig, engine_request *r, reply *out) {
    memset(out, 0, sizeof *out);
    while (reply_add(out, request_next(r, -1))) continue;
    assert_null(request_next(r, -1));
    engine_release(rig->engine, r);
    assert_true(out->done && reply_phases_tile(out));
}

void rig_run(engine_rig *rig, const request_spec *spec, reply *out) {
    rig_finish(rig, rig_submit(rig, spec), out);
}

void rig_prompt(pl_token *tokens, uint32_t count, uint32_t shared, uint32_t branch) {
    for (uint32_t i = 0; i < count; i++)
        tokens[i] = (pl_token)('A' + (mix_bits(i) % 50 + (i < shared ? 0 : branch)) % 50);
}
