/* A softmax over positions that is taken a segment at a time, for each kind of attention.
 *
 * Positions are cut into segments at fixed multiples of SEGMENT. A query takes a softmax over each segment by itself,
 * and these are merged in order. So the bits are the same whether one task does all the segments or each has a task of
 * its own. */
#pragma once

#include <string.h>

#include "backend/cpu/state.h"

enum {
    SEGMENT = 256,
    SCORE_STRIDE = SEGMENT + 16, /* keeps the rows of scores out of each other's cache sets */
};

/* One query's softmax so far: its largest score, the sum of its weights, and the weighted sum of the values. */
typedef struct {
    float peak, sum;
    _Alignas(64) float values[];
} softmax_part;

/* What the parts of one operation have in common. */
typedef struct {
    const kernels *kernels;
    float scale; /* of the scores */
    size_t padded_dim, part_bytes;
} softmax_layout;

static inline softmax_layout softmax_layout_of(const kernels *k, float scale, size_t value_dim) {
    size_t padded_dim = round_up(value_dim, PANEL);
    return (softmax_layout){k, scale, padded_dim, sizeof(softmax_part) + padded_dim * sizeof(float)};
}

static inline softmax_part *softmax_part_at(const softmax_layout *layout, void *parts, size_t index) {
    return (softmax_part *)((char *)parts + index * layout->part_bytes);
}

/* Turns scores into weights. With no scores the sum is 0, which marks a part that saw no position: otherwise the
 * largest score has the weight 1. */
static inline void softmax_weigh(const softmax_layout *layout, float *scores, size_t count, softmax_part *part) {
    const vocab_kernels *k = &layout->kernels->vocab;
    part->sum = 0;
    if (!count) return;
    part->peak = k->max(scores, count);
    part->sum = k->exp_sum(scores, count, part->peak, layout->scale, scores);
}

/* Merges each of `count` parts with the one for the same query's next segment. */
static inline void softmax_merge(const softmax_layout *layout, softmax_part *totals, softmax_part *latest,
                                 size_t count) {
    for (size_t query = 0; query < count; query++) {
        softmax_part *into = softmax_part_at(layout, totals, query);
        const softmax_part *next = softmax_part_at(layout, latest, query);
        if (next->sum == 0) continue;
        if (into->sum == 0) {
            memcpy(into, next, layout->part_bytes);
            continue;
        }
        float peaks[2] = {into->peak, next->peak}, weights[2];
        into->peak = MAX(peaks[0], peaks[1]);
        layout->kernels->vocab.exp_sum(peaks, 2, into->peak, layout->scale, weights);
        into->sum = into->sum * weights[0] + next->sum * weights[1];
        layout->kernels->blend(into->values, weights[0], next->values, weights[1], layout->padded_dim);
    }
}
