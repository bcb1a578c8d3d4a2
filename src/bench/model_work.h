/* Counts the bytes that a model must read and the multiply-adds that it must do, from its layers' descriptions. What is
 * small is left out: norms, activations, lookups, the updates of recurrent state, and an indexer's scores. */
#pragma once

#include "loader/source.h"

typedef struct {
    double bytes, multiply_adds;
} work_done;

typedef struct {
    model_source *source;
    kv_type kv;
} model_work;

/* A prompt from position 0, of which only the last token yields logits. It reads each weight once. */
work_done model_work_prompt(const model_work *model, uint32_t tokens);

/* One sequence's part in `steps` passes from `position` on, each of which decodes a token for `streams` sequences. */
work_done model_work_decode(const model_work *model, uint32_t position, uint32_t steps, uint32_t streams);
