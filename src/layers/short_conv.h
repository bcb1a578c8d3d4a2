/* A gated short convolution, which LFM2 has in place of attention in most blocks. Each channel is filtered over the
 * last few positions, between two gates, so a sequence's whole state is those positions' inputs. */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    conv_config sizes;
    bias_rule bias; /* of the filters and of both projections */
} short_conv_layer;

extern const layer_kind short_conv_kind;
