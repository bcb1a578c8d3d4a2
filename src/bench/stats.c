#include "bench/stats.h"

#include <math.h>
#include <stdlib.h>

#include "base/mem.h"

/* The floor under an interval: no process is taken to repeat better than 1%, and a change must clear three times the
 * error that such scatter would cause. */
#define LEAST_SCATTER 0.01
#define FLOOR_ERRORS 3.0

static int compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double stats_quantile(double *values, size_t count, double share) {
    qsort(values, count, sizeof *values, compare_doubles);
    double position = share * (double)(count - 1);
    size_t below = (size_t)position, above = MIN(below + 1, count - 1);
    return values[below] + (values[above] - values[below]) * (position - (double)below);
}

double stats_median(const series *s) {
    double values[BENCH_MAX_ROUNDS * BENCH_MAX_REPS];
    for (size_t i = 0; i < s->count; i++) values[i] = s->items[i].value;
    return s->count ? stats_quantile(values, s->count, 0.5) : NAN;
}

double stats_best(const series *s, bool higher_is_better) {
    double best = s->items[0].value;
    for (size_t i = 1; i < s->count; i++) best = (higher_is_better ? fmax : fmin)(best, s->items[i].value);
    return best;
}

bool stats_round_median(const series *s, uint32_t round, double *out) {
    double values[BENCH_MAX_REPS];
    size_t count = 0;
    for (size_t i = 0; i < s->count; i++)
        if (s->items[i].round == round) values[count++] = s->items[i].value;
    if (count) *out = stats_quantile(values, count, 0.5);
    return count > 0;
}

/* The 97.5th percentile of Student's t. Past the table, the first terms of its expansion around the normal's. */
static double student_t(uint32_t degrees) {
    static const double table[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
    double n = degrees;
    return degrees <= COUNT_OF(table) ? table[degrees - 1] : 1.960 + 2.372 / n + 3.1 / (n * n);
}

/* A running mean and sum of squared deviations. */
typedef struct {
    uint32_t count;
    double mean, squares;
} moments;

static void moments_add(moments *m, double value) {
    double step = value - m->mean;
    m->mean += step / ++m->count;
    m->squares += step * (value - m->mean);
}

/* The variance of the logarithm between repetitions inside one process. */
static double repetition_variance(const series *s) {
    double squares = 0, degrees = 0;
    for (size_t i = 0; i < s->count;) {
        moments process = {0};
        for (uint32_t round = s->items[i].round; i < s->count && s->items[i].round == round; i++)
            moments_add(&process, log(s->items[i].value));
        squares += process.squares;
        degrees += process.count - 1;
    }
    return fmax(degrees > 0 ? squares / degrees : 0, LEAST_SCATTER * LEAST_SCATTER);
}

comparison stats_compare(const series *baseline, const series *candidate) {
    moments pairs = {0};
    for (uint32_t round = 0; round <= baseline->items[baseline->count - 1].round; round++) {
        double a, b;
        if (stats_round_median(baseline, round, &a) && stats_round_median(candidate, round, &b))
            moments_add(&pairs, log(b / a));
    }
    comparison c = {.ratio = stats_median(candidate) / stats_median(baseline), .rounds = pairs.count};
    if (c.rounds < 2) return c;

    double between_rounds = student_t(c.rounds - 1) * sqrt(pairs.squares / (c.rounds - 1) / c.rounds);
    /* A few rounds can agree by luck, so the interval has a floor. Repetitions within one process share its luck, so
     * more of them do not lower that floor. */
    double least = FLOOR_ERRORS * sqrt((repetition_variance(baseline) + repetition_variance(candidate)) / c.rounds);
    double margin = fmax(between_rounds, least);
    c.low = fmin(exp(pairs.mean - margin), c.ratio);
    c.high = fmax(exp(pairs.mean + margin), c.ratio);
    return c;
}
