/* The benchmark's statistics: medians, ratios and confidence intervals. docs/benchmarking.md gives the reasoning. These
 * are pure functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { BENCH_MAX_ROUNDS = 100, BENCH_MAX_REPS = 100 };

typedef struct {
    uint32_t round;
    double value;       /* above zero */
    uint64_t text_hash; /* of what was generated; 0 when there is nothing to compare */
} sample;

/* One configuration's samples of one figure, in order of round, at most BENCH_MAX_REPS a round. */
typedef struct {
    sample *items;
    size_t count, capacity;
} series;

/* Ratios are the candidate's figure over the baseline's. */
typedef struct {
    double ratio;     /* of the medians */
    double low, high; /* the 95% interval; set only when `rounds` is 2 or more */
    uint32_t rounds;  /* those in which both were measured */
} comparison;

/* Sorts `values` (count > 0) and interpolates between the two nearest. */
double stats_quantile(double *values, size_t count, double share);

/* These need at least one sample, or round, in each series. */
double stats_median(const series *s);
double stats_best(const series *s, bool higher_is_better);
comparison stats_compare(const series *baseline, const series *candidate);

/* False when the round has no sample. */
bool stats_round_median(const series *s, uint32_t round, double *out);

static inline bool stats_beyond_noise(const comparison *c) {
    return c->rounds >= 2 && (c->low > 1 || c->high < 1);
}
