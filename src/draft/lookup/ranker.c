/* Scores the candidates for the next token, and turns the scores into probabilities. */
#include "draft/lookup/ranker.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "draft/lookup/hunch.h"
#include "draft/lookup/hunch_weights.h"
#include "draft/lookup/weights.h"

enum { HIDDEN = COUNT_OF(hidden_bias) };

_Static_assert(COUNT_OF(input_weights) == FEATURE_COUNT && COUNT_OF(hunch_input_weights) == HUNCH_FEATURES,
               "the features have changed: fit the weights again");

typedef struct {
    size_t features;
    const float (*input_weights)[HIDDEN], *hidden_bias, *output_weights, *output_bias;
} network;

/* The log of a candidate's odds against "none of them". */
static float score(const network *n, const float *features) {
    float hidden[HIDDEN], total = *n->output_bias;
    memcpy(hidden, n->hidden_bias, sizeof hidden);
    for (size_t f = 0; f < n->features; f++) {
        /* Unrolled, the sums stay in registers. */
#pragma GCC unroll 16
        for (size_t h = 0; h < HIDDEN; h++) hidden[h] += features[f] * n->input_weights[f][h];
    }
    for (size_t h = 0; h < HIDDEN; h++) total += MAX(hidden[h], 0.0f) * n->output_weights[h];
    return total;
}

static uint32_t weigh(const network *n, const evidence *e, float *chances) {
    uint32_t best = 0;
    chances[0] = 0;
    for (uint32_t i = 0; i < e->count; i++) {
        chances[i] = score(n, e->candidates[i].features);
        if (chances[i] > chances[best]) best = i;
    }
    float best_score = chances[best], total = expf(-best_score);
    for (uint32_t i = 0; i < e->count; i++) total += chances[i] = expf(chances[i] - best_score);
    for (uint32_t i = 0; i < e->count; i++) chances[i] /= total;
    return best;
}

uint32_t ranker_weigh(const evidence *e, float chances[EVIDENCE_MAX_CANDIDATES]) {
    static const network n = {FEATURE_COUNT, input_weights, hidden_bias, output_weights, &output_bias};
    return weigh(&n, e, chances);
}

uint32_t ranker_weigh_hunches(const evidence *e, float chances[EVIDENCE_MAX_CANDIDATES]) {
    static const network n = {HUNCH_FEATURES, hunch_input_weights, hunch_hidden_bias, hunch_output_weights,
                              &hunch_output_bias};
    return weigh(&n, e, chances);
}
