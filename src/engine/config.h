/* What an engine is made from: a loaded model, the threads to run it on, and its limits. */
#pragma once

#include "base/pool_lock.h"
#include "draft/speculator.h"
#include "runner/runner.h"
#include "store/store.h"
#include "tokenizer/tokenizer.h"

/* Everything that it points to must outlive the engine. */
typedef struct {
    /* It must take max_running + ubatch_size rows in a pass and give logits for at least max_running of them. Both
     * numbers grow by speculator_rows. */
    runner *runner;
    const vocab_kernels *vocab;
    pool *threads;
    pool_lock *threads_lock; /* held for each step, since other engines may run on the same threads */
    const tokenizer *tokenizer;
    const pl_token *end_tokens;
    uint32_t end_token_count;
    const pl_token *suppressed_tokens; /* banned in every request */
    size_t suppressed_count;
    uint32_t max_running, max_waiting, ubatch_size;
    bool op_timing;
    bool streams_experts; /* the runner reads some from their file in each pass */
    speculation_config speculation;

    /* For a runner whose weights were deferred, as in background_load.h. */
    notice_sink notices;
    void (*on_loaded)(void *user);
    void *user;

    store_settings disk; /* its folder's name is read only inside engine_create */
} engine_config;
