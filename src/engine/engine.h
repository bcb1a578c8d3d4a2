/* The engine thread and the way to it. That thread alone touches the runner, the scheduler, the cache and the sampler;
 * any other may call the functions here. It sleeps while there is nothing to do. */
#pragma once

#include "draft/speculator.h"
#include "markup/reasoning.h"
#include "model/runner.h"
#include "sample/dry.h"
#include "sample/sampler.h"
#include "store/store.h"
#include "tokenizer/tokenizer.h"

typedef struct engine_core engine_core;
typedef struct engine_request engine_request;

/* All that it points to must outlive the engine. */
typedef struct {
    /* Takes max_running + ubatch_size rows and at least max_running logit rows, and speculator_rows more
     * of each. */
    runner *runner;
    const vocab_kernels *vocab;
    pool *threads;
    const tokenizer *tokenizer;
    const pl_token *end_tokens;
    uint32_t end_token_count;
    uint32_t max_running, max_waiting, ubatch_size;
    bool op_timing;
    speculation_config speculation;
    store_settings disk; /* its folder is needed only by engine_create */
} engine_config;

static inline bool engine_is_end_token(const engine_config *config, pl_token token) {
    for (uint32_t i = 0; i < config->end_token_count; i++)
        if (config->end_tokens[i] == token) return true;
    return false;
}

/* Already validated: ids are in the vocabulary, and the prompt and max_tokens together fit the pool. All is copied. */
typedef struct {
    const pl_token *prompt;
    uint32_t prompt_count, max_tokens;
    sample_params sampling; /* without its `dry`, which is made from the next field */
    dry_settings dry;
    bool ignore_eos;
    const pl_string *stops; /* UTF-8, and not empty */
    uint32_t stop_count;
    const pl_token *stop_tokens; /* they end the reply as the model's end tokens do */
    uint32_t stop_token_count, min_tokens;
    unsigned decode_flags;       /* DECODE_*, for the output */
    reasoning_splitter splitter; /* as yet unfed. It runs here, so that stop strings apply only to the content */
    const char *shown_controls;  /* a control token whose text is part of this gives that text; may be NULL */
    bool logprobs, prompt_logprobs;
    uint32_t top_logprobs;
    bool cache_prompt;
    pl_string cache_salt;
    const engine_request *sibling; /* unreleased, or NULL; its cache_prompt and cache_salt apply instead */
    const engine_request *peer;    /* unreleased, or NULL; the two are one group in the queue */
    int64_t t_entry_us;
    grammar *grammar; /* may be NULL; retained */
    const pl_token *prediction;
    uint32_t prediction_count;
} request_spec;

pl_status engine_create(const engine_config *config, engine_core **out, pl_error *error);

/* Every request must have been released. */
void engine_destroy(engine_core *e);

/* PL_ERR_BUSY if a submit would be refused now. */
pl_status engine_check_room(engine_core *e, bool joins_group, pl_error *error);

pl_status engine_submit(engine_core *e, const request_spec *spec, engine_request **out, pl_error *error);
void engine_cancel(engine_core *e, engine_request *r);

/* Cancels the request and leaves it to the engine thread to free. */
void engine_release(engine_core *e, engine_request *r);

pl_engine_load engine_get_load(engine_core *e);
int engine_event_fd(const engine_core *e);

/* As pl_request_next, with tool calls still in the text. */
const pl_event *request_next(engine_request *r, int timeout_ms);

/* Whether the reasoning was still open when the reply ended. Ask only once PL_EVENT_DONE has been read. */
bool request_ended_in_reasoning(const engine_request *r);

const pl_token *request_prompt(const engine_request *r, size_t *count);

/* As pl_request_memory, without the compiled grammar. */
size_t request_memory(const engine_request *r);
