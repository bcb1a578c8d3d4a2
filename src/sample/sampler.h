/* Chooses tokens. A sample is a pure function of the logits, the parameters and the history, so a sampler holds only
 * scratch memory and serves every request. One thread at a time may use it, and it must be free to use the pool.
 *
 * The steps run in llama.cpp's order, which is that of the rows in options/request.def. */
#pragma once

#include "backend/pick.h"
#include "base/pool.h"
#include "kernels/vocab.h"

typedef struct sampler sampler;

pl_status sampler_create(const vocab_kernels *kernels, pool *threads, uint32_t vocab_size, sampler **out,
                         pl_error *error);
void sampler_destroy(sampler *s);

/* Chooses the next token. It changes the logits while it works, and restores them. */
pl_status sampler_choose(sampler *s, float *logits, const sample_params *params, const sample_history *history,
                         pl_token *token, pl_error *error);

/* Chooses as if the tokens without a bit in `mask` (lowest first) had a logit of minus infinity. */
pl_status sampler_choose_among(sampler *s, const float *logits, const uint32_t *mask, const sample_params *params,
                               const sample_history *history, pl_token *token, pl_error *error);

/* What sampler_choose would have returned, for a choice that a device made. */
pl_status sampler_take_pick(const pick_result *picked, pl_token *token, pl_error *error);

/* The log-probability of `token`, and the `top_count` likeliest tokens, best first. */
pl_status sampler_score(sampler *s, const float *logits, pl_token token, float *logprob, pl_candidate *top,
                        uint32_t top_count, pl_error *error);

/* The `count` largest logits and their tokens, best first; -1 past the vocabulary. False if they are not finite. */
bool sampler_top(sampler *s, const float *logits, uint32_t count, pl_token *tokens, float *top_logits);
