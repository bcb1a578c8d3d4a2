/* A softmax over positions that is taken a segment at a time, for each kind of attention.
 *
 * Positions are cut into segments at fixed multiples of SEGMENT. A query takes a softmax over each segment by itself,
 * and these are merged in order. So the bits are the same whether one task does all the segments or each has a task of
 * its own. */
#pragma once

#include <string.h>

#include "backend/cpu/state.h"

enum { SCORE_STRIDE = SEGMENT + 16 }; /* keeps the rows of scores out of each other's cache sets */

/* What the parts of one operation have in common. */
typedef struct {
    const kernels *kernels;
    const backend_state_pool *kv;
    float scale; /* turns the scores as they are computed into the softmax's own */
    size_t padded_dim, part_bytes;
} softmax_layout;

static inline softmax_layout softmax_layout_of(const kernels *k, const backend_state_pool *kv, float scale) {
    return (softmax_layout){k, kv, kv->is_integer ? INTEGER_SCORE_UNIT : scale, kv->padded.dim,
                            sizeof(softmax_part) + kv->padded.dim * sizeof(float)};
}

/* How many of a prompt's queries share one reading of the cache. */
static inline uint32_t softmax_block_queries(const backend_state_pool *kv) {
    return kv->is_integer ? 96 : 48;
}

/* A task's working memory: its queries, two parts for each, and the room to score them against a segment. That room
 * also holds one query in floats while they are gathered. */
typedef struct {
    void *queries, *scores;
    softmax_part *latest, *total;
} softmax_space;

static inline size_t softmax_query_bytes(const softmax_layout *layout) {
    const backend_state_pool *kv = layout->kv;
    return kv->is_integer ? integer_query_bytes(kv->padded) : kv->panels * sizeof(float[PANEL]);
}

static inline size_t softmax_space_bytes(const softmax_layout *layout, size_t queries) {
    const backend_state_pool *kv = layout->kv;
    size_t scores = kv->is_integer ? integer_scratch_bytes(kv->padded, queries) : queries * sizeof(float[SCORE_STRIDE]);
    return queries * (softmax_query_bytes(layout) + 2 * layout->part_bytes) +
           MAX(scores, kv->panels * sizeof(float[PANEL]));
}

static inline softmax_space softmax_space_at(const softmax_layout *layout, char *memory, size_t queries) {
    char *latest = memory + queries * softmax_query_bytes(layout), *total = latest + queries * layout->part_bytes;
    return (softmax_space){memory, total + queries * layout->part_bytes, (softmax_part *)latest, (softmax_part *)total};
}

static inline softmax_part *softmax_part_at(const softmax_layout *layout, void *parts, size_t index) {
    return (softmax_part *)((char *)parts + index * layout->part_bytes);
}

/* Turns scores into weights in floats, of which the largest is 1. */
static inline void softmax_weigh(const softmax_layout *layout, float *scores, size_t count, softmax_part *part) {
    const vocab_kernels *k = &layout->kernels->vocab;
    part->sum = 0;
    if (!count) return;
    part->peak = k->max(scores, count);
    part->sum = k->exp_sum(scores, count, part->peak, layout->scale, scores);
}

/* Merges each of `count` parts with the one for the same query's next segment. Their exponentials are taken together.
 */
static inline void softmax_merge(const softmax_layout *layout, softmax_part *totals, softmax_part *latest,
                                 size_t count) {
    enum { AT_ONCE = 16 };
    for (size_t first = 0; first < count; first += AT_ONCE) {
        float weights[AT_ONCE][2] = {0};
        for (size_t i = 0; i < MIN(AT_ONCE, count - first); i++) {
            softmax_part *into = softmax_part_at(layout, totals, first + i);
            const softmax_part *next = softmax_part_at(layout, latest, first + i);
            if (into->sum == 0 || next->sum == 0) continue;
            float peak = MAX(into->peak, next->peak);
            weights[i][0] = into->peak - peak;
            weights[i][1] = next->peak - peak;
            into->peak = peak;
        }
        layout->kernels->vocab.exp_sum((float *)weights, (size_t)2 * AT_ONCE, 0, layout->scale, (float *)weights);
        for (size_t i = 0; i < MIN(AT_ONCE, count - first); i++) {
            softmax_part *into = softmax_part_at(layout, totals, first + i);
            const softmax_part *next = softmax_part_at(layout, latest, first + i);
            if (next->sum == 0) continue;
            if (into->sum == 0) {
                memcpy(into, next, layout->part_bytes);
                continue;
            }
            into->sum = into->sum * weights[i][0] + next->sum * weights[i][1];
            layout->kernels->blend(into->values, weights[i][0], next->values, weights[i][1], layout->padded_dim);
        }
    }
}

/* Writes the first `dim` of a finished part's values, times `gain`. */
static inline void softmax_finish(const softmax_layout *layout, softmax_part *part, float gain, size_t dim,
                                  float *out) {
    if (layout->kv->is_integer)
        layout->kernels->integer_kv.restore(layout->kv->padded, part->values, gain);
    else
        layout->kernels->blend(part->values, gain, part->values, 0, layout->padded_dim);
    memcpy(out, part->values, dim * sizeof *out);
}
