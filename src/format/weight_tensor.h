/* A weight tensor as a backend reads it, whatever file it came from. */
#pragma once

#include "base/error.h"
#include "quant/quant.h"

typedef struct weight_tensor weight_tensor;

struct weight_tensor {
    const quant_traits *traits; /* the type that `read` yields */
    uint32_t rows, cols;        /* outputs and inputs; a vector is one row of f32 */
    /* Writes rows `first` to first + count - 1, one after another. Any thread may call it. */
    pl_status (*read)(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error);
    const void *context;
    uint32_t rows_per_read; /* if not 0, reading fewer rows at a time is much slower */
};
