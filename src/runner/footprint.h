/* What a model takes of memory besides its state, and how much of that can stay in its file. No weight is read. */
#pragma once

#include "backend/streaming.h"
#include "layers/model_config.h"

typedef struct {
    uint64_t row_bytes, logit_row_bytes; /* of the buffers, for each row that a pass may have */
    uint64_t log_bytes;                  /* what recurrent layers note of proposals, in order to replay them */

    uint64_t expert_bytes;         /* of all routed experts; 0 in a dense model */
    uint64_t largest_expert_bytes; /* of one, in its file */
    bool experts_are_stored;       /* in the type that they are held in, so that they can be streamed */
} model_footprint;

pl_status model_measure(const model_config *config, const layer_tensors *tensors, model_footprint *out,
                        pl_error *error);

/* Whether the experts can stay in their file, and would then take less memory. */
static inline bool model_can_stream(const model_footprint *model) {
    return model->experts_are_stored && model->expert_bytes > expert_buffer_bytes(model->largest_expert_bytes);
}
