/* Multiplies the whole residual stream by one learned number, at the end of a block. */
#pragma once

#include "layers/layer.h"

/* Its description is a plain `layer`. */
extern const layer_kind layer_scale_kind;
