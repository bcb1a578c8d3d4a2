/* Turns a router's logits for one row into the experts that the row goes through, and their weights. */
#pragma once

#include "backend/cpu/state.h"

/* One row's assignment to one expert, and the weight of that expert's output. */
typedef struct {
    uint32_t expert, row;
    float weight;
} assignment;

size_t routing_scratch_bytes(const expert_config *shape);

/* Fills `chosen`, which has room for `used` assignments, with the best expert first. */
void route_row(const kernels *k, const backend_experts *experts, const float *logits, uint32_t row, void *scratch,
               assignment *chosen);
