/* The last step of some DFlash heads: it scales and caps the logits, and adds DFlash2's score for each pair of
 * neighbouring tokens. Only a position's best few tokens are rescored, so it runs on the host. */
#pragma once

#include "loader/head.h"
#include "sample/sampler.h"

typedef struct {
    const quant_traits *traits;
    void *rows; /* one for each token */
} codebook;

/* Start from {0}. */
typedef struct {
    const head_config *config;
    codebook predecessors, successors;
    float *scratch;
} selector;

static inline bool selector_is_needed(const head_config *config) {
    return config->selector_rank || config->logit_scale != 1 || config->logit_cap != 0;
}

/* Borrows the config. Call selector_free even if this fails. */
pl_status selector_load(selector *s, const head_config *config, const head_tensors *tensors, pl_error *error);
void selector_free(selector *s);

/* Gives the best tokens their scores for following `previous`, and the rest minus infinity. `weights` is the
 * position's head_result.extra. */
void selector_rescore(const selector *s, sampler *top, pl_token previous, const float *weights, float *logits);
