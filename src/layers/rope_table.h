/* The frequencies by which a layer rotates its queries and keys. */
#pragma once

#include "backend/op.h"

/* Rotary position embeddings, with any scaling applied. Element i < dim / 2 of a head rotates with element i + dim / 2,
 * by the position times frequencies[i], and both are multiplied by the gain. */
typedef struct {
    uint32_t dim;
    float gain;
    float score_gain; /* what the scaling asks attention to multiply its whole scores by; usually 1 */
    float frequencies[OP_MAX_HEAD_DIM / 2];
    uint32_t lead; /* is added to each position; usually 0 */

    /* LongRoPE has other frequencies for an engine whose context is at most `short_context`, which is otherwise 0. */
    uint32_t short_context;
    float short_frequencies[OP_MAX_HEAD_DIM / 2];
} rope_table;
