/* Scores the candidates for the next token, and turns the best score into a probability. */
#include "draft/lookup/ranker.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "draft/lookup/weights.h"

_Static_assert(COUNT_OF(input_weights) == FEATURE_COUNT, "the features have changed: fit the weights again");

/* The log of a candidate's odds against "none of them". */
static float score(const float *features) {
    float hidden[COUNT_OF(hidden_bias)], total = output_bias;
    memcpy(hidden, hidden_bias, sizeof hidden);
    for (size_t f = 0; f < FEATURE_COUNT; f++) {
        /* Unrolled, the sums stay in registers. */
#pragma GCC unroll 16
        for (size_t h = 0; h < COUNT_OF(hidden); h++) hidden[h] += features[f] * input_weights[f][h];
    }
    for (size_t h = 0; h < COUNT_OF(hidden); h++) total += MAX(hidden[h], 0.0f) * output_weights[h];
    return total;
}

const evidence_candidate *ranker_choose(const evidence *e, float *chance) {
    float scores[EVIDENCE_MAX_CANDIDATES];
    if (!e->count) return NULL;
    uint32_t best = 0;
    for (uint32_t i = 0; i < e->count; i++) {
        scores[i] = score(e->candidates[i].features);
        if (scores[i] > scores[best]) best = i;
    }
    float total = expf(-scores[best]);
    for (uint32_t i = 0; i < e->count; i++) total += expf(scores[i] - scores[best]);
    *chance = 1 / total;
    return &e->candidates[best];
}
