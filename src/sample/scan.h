/* Passes over one row of logits: its largest value, its best tokens, its probability mass, and a random draw.
 *
 * Tokens are compared by `rank`, one number that holds a logit and its token (kernels/rank.h). A pass is spread over
 * the thread pool in chunks of a fixed size, which are merged in order, so the number of threads changes nothing. */
#pragma once

#include "base/pool.h"
#include "kernels/rank.h"
#include "kernels/vocab.h"

typedef struct scan scan;

pl_status scan_create(const vocab_kernels *kernels, pool *threads, uint32_t vocab_size, scan **out, pl_error *error);
void scan_destroy(scan *s);

/* Starts on a row, which must not change until the next start. Returns its largest logit, or NaN if it holds one. The
 * functions below need that to be finite. */
float scan_start(scan *s, const float *logits);

rank scan_best(const scan *s);

/* The `count` best ranks, from 1 to the vocabulary's size, with the worst of them last. Valid until the next call. */
rank *scan_top(scan *s, uint32_t count);

/* The sum of exp(logit - largest) over the tokens at or above `cutoff`. */
double scan_mass(scan *s, rank cutoff);

/* Of the tokens at or above `cutoff`, which must leave the best, the one with most logit / temperature + noise. */
rank scan_draw(scan *s, rank cutoff, float temperature, uint64_t noise_key);
