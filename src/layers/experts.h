/* A mixture of experts. A router scores many small feed-forward networks, and each row goes through the best few. */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    expert_config routed;
    uint32_t shared_width; /* if not 0, every row also goes through an expert of this width, which has a gate */
} experts_layer;

extern const layer_kind experts_kind;
