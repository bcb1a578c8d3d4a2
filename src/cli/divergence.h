/* Measures how far one engine's next-token distributions are from a reference's, for `paceline perplexity --kl`. */
#pragma once

#include "base/error.h"

/* Start from {0}. */
typedef struct {
    double *values; /* KL(reference || other) at each position, in nats */
    size_t count, capacity;
    size_t same_top; /* the positions at which both have the same likeliest token */
} divergences;

typedef struct {
    double mean, standard_error, p99, max;
    double same_top_share;
} divergence_summary;

/* Adds one position, given each engine's logits for it. */
pl_status divergences_add(divergences *d, const float *reference, const float *other, uint32_t vocab_size,
                          pl_error *error);

/* Needs at least one position, and sorts them. */
divergence_summary divergences_summarize(divergences *d);

void divergences_free(divergences *d);
