/* A request as it is handed to the engine: its options have been checked, and its prompt is already token ids. */
#pragma once

#include "grammar/grammar.h"
#include "markup/reasoning.h"
#include "sample/dry.h"
#include "sample/sampler.h"

typedef struct engine_request engine_request;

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
    reasoning_splitter splitter; /* in its first state; it keeps stop strings out of the reasoning */
    const char *shown_controls;  /* control tokens spelled out in this string are decoded as text; may be NULL */
    bool logprobs, prompt_logprobs;
    uint32_t top_logprobs, prompt_logits;
    bool cache_prompt;
    pl_string cache_salt;
    const engine_request *sibling; /* unreleased, or NULL; its cache_prompt and cache_salt apply instead */
    const engine_request *peer;    /* unreleased, or NULL; the two are one group in the queue */
    int64_t t_entry_us;
    grammar *grammar; /* may be NULL; retained */
    const pl_token *prediction;
    uint32_t prediction_count;
} request_spec;
