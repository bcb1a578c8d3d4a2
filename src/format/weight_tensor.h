/* A weight tensor as a backend reads it, whatever file it came from. */
#pragma once

#include "base/file.h"
#include "quant/quant.h"

typedef struct {
    const file *file; /* NULL for nowhere */
    uint64_t offset;
} file_place;

typedef struct weight_tensor weight_tensor;

/* A copy of the struct is as good as the original, for as long as the files are open. */
struct weight_tensor {
    const quant_traits *traits; /* the type that `read` yields */
    uint32_t rows, cols;        /* outputs and inputs; a vector is one row of f32 */
    /* Writes rows `first` to first + count - 1, one after another. Any thread may call it. */
    pl_status (*read)(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error);
    const void *context;
    uint32_t rows_per_read; /* if not 0, reading fewer rows at a time is much slower */

    /* As file_advise, for the bytes behind these rows. It is set only where `read` converts nothing, and so is cheap
     * enough to be repeated on every pass. */
    void (*advise)(const weight_tensor *self, uint32_t first, uint32_t count, file_advice advice);

    /* Where a file holds the expert that starts at this row, byte for byte as `read` yields it, if one does. It may be
     * set only beside `advise`. */
    file_place (*locate)(const weight_tensor *self, uint32_t first);

    /* If not NULL, it says whether rows that were read from there are right, and the file's times do not count. */
    bool (*check)(const weight_tensor *self, uint32_t first, uint32_t count, const void *rows);

    /* Where `context` is a larger tensor: this one has `run` of its rows from `first` on, skips as many, and so on. */
    struct {
        uint32_t first, run;
    } part;
};
