/* An engine over the hash-state model and the tiny folder's tokenizer, with a gate that lets a test count passes. */
#pragma once

#include "engine/engine.h"
#include "support/hash_model.h"
#include "support/reply.h"
#include "support/tiny_folder.h"

/* Zero takes a roomy default. */
typedef struct {
    uint32_t pages, max_running, max_waiting, ubatch_size, threads;
    bool op_timing;
    bool without_thread; /* leaves `engine` NULL, for a test that steps by itself */
    uint32_t proposal_rows;
    speculation_config speculation;
    hash_groups groups;
    store_settings disk;
    const engine_config *beside; /* another rig's config, whose threads this one shares */
} rig_options;

typedef struct {
    engine_core *engine;
    engine_config config;
    hash_model *model;
    tokenizer *tokenizer;
    pool *threads;
    pool_lock threads_lock;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t passes_begun, passes_allowed;
} engine_rig;

engine_rig *rig_create(rig_options options);
void rig_destroy(engine_rig *rig);

/* From now on each pass waits inside the model. The engine must be idle. */
void rig_hold(engine_rig *rig);

/* Lets `count` passes through, and waits until the one after them is held. */
void rig_advance(engine_rig *rig, uint32_t count);
void rig_resume(engine_rig *rig);

/* Greedy, with logprobs and three alternatives, and with the end token banned. */
request_spec rig_spec(const pl_token *prompt, uint32_t prompt_count, uint32_t max_tokens);

engine_request *rig_submit(engine_rig *rig, const request_spec *spec);

/* Reads every event into `out`, and releases the request. */
void rig_finish(engine_rig *rig, engine_request *r, reply *out);
void rig_run(engine_rig *rig, const request_spec *spec, reply *out);

/* Printable ASCII, the same for every `branch` up to `shared`. */
void rig_prompt(pl_token *tokens, uint32_t count, uint32_t shared, uint32_t branch);
