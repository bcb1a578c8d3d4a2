/* What the engine needs from a model: one forward pass over a flat, ragged batch.
 *
 * A runner owns the memory behind page ids but knows no sequences: each batch says which pages are whose. A row's
 * logits depend only on its sequence's tokens. Only the engine thread calls a runner. */
#pragma once

#include "backend/batch.h"
#include "backend/load_progress.h"
#include "backend/streaming.h"
#include "base/error.h"

enum { RUNNER_MAX_OPS = 16 };

/* A backend's slots (backend/pick.h), as drafters reach them. Zeroed where there are none. */
typedef struct {
    const char *device;
    pl_token *memory; /* on the device */
    void *queue;
    uint32_t count;
} device_slots;

/* Valid until the next pass. */
typedef struct {
    float *logits; /* row i belongs to logit_rows[i]; the caller may write to them. NULL if the batch had picks */
    size_t logit_stride;
    const float *context; /* with tap_layers: `width` floats of each, for every row */
    size_t context_stride;
    int64_t embedded_at_us;         /* the clock when the embedding lookup was over */
    pl_op_time ops[RUNNER_MAX_OPS]; /* with time_ops: the same static names in the same order on every pass */
    uint32_t op_count;
    expert_reads experts; /* zero unless some stay in their file */

    /* From a runner that picks. These three stay valid beside passes that are only started. */
    const pick_result *picks; /* by logit row, if the batch had picks */
    const pl_token *slots;    /* if this pass, or one started before it, named any */
    double span_ms;           /* with time_span: on the device's clock */
} batch_result;

/* State that is not in the ordinary pages. Each group is a pool of equal blocks with ids of its own. */
typedef enum {
    GROUP_WINDOWED,  /* a block is a page of the windowed layers */
    GROUP_RECURRENT, /* a block is the state of every recurrent layer at one position */
    GROUP_COUNT
} state_group;

typedef struct {
    uint32_t count; /* 0 if the runner has no such group. Low ids are the first to take memory */
    size_t bytes;   /* of one block */
} block_pool;

typedef struct runner runner;

struct runner {
    uint32_t vocab_size;
    uint32_t page_count;               /* low ids are the first to take memory, so prefer them */
    uint32_t max_rows, max_logit_rows; /* in one batch */
    uint32_t layers, width;
    uint32_t streams; /* 0 with one residual stream. Otherwise tap number layers + s is stream s after the last block */
    size_t page_bytes;

    /* Writes the rows' state to their pages, over whatever those positions held, and waits for the logits. */
    pl_status (*forward)(runner *self, const batch *rows, batch_result *result, pl_error *error);

    /* Gives page `to` the state of the first `tokens` positions of page `from`. */
    void (*copy_page)(runner *self, uint32_t from, uint32_t to, uint32_t tokens);

    /* A page's state as page_bytes of host memory. Call these only when no copy is waiting for a pass. */
    void (*read_page)(runner *self, uint32_t page, void *out);
    void (*write_page)(runner *self, uint32_t page, const void *bytes);

    void (*destroy)(runner *self);

    /* These two are NULL unless the weights were deferred. backend.h describes them. */
    pl_status (*load_more)(runner *self, pl_error *error);
    load_progress (*progress)(const runner *self);

    /* The next three are NULL unless the runner picks, that is, takes batches with picks and slots. */

    /* Queues a pass that is not timed, and returns. The next `forward` or `wait` on its device reports a failure. */
    void (*start)(runner *self, const batch *rows);
    pl_status (*wait)(runner *self, pl_error *error);

    /* Fetches one row of the last pass's logits, before another starts on the device. Valid until the next call. */
    pl_status (*read_logits)(runner *self, uint32_t row, float **logits, pl_error *error);

    /* The rest is zero unless the runner has groups. */

    block_pool groups[GROUP_COUNT];
    uint32_t window; /* the widest in GROUP_WINDOWED: a row sees this many positions, its own included */

    /* As copy_page, read_page and write_page, for whole blocks. All copies take effect in the order of their calls. */
    void (*copy_block)(runner *self, state_group group, uint32_t from, uint32_t to);
    void (*read_block)(runner *self, state_group group, uint32_t block, void *out);
    void (*write_block)(runner *self, state_group group, uint32_t block, const void *bytes);

    /* With GROUP_RECURRENT: advances the state of each span i of `rows`, the last pass, over its first kept[i]
     * tentative rows. Comes at most once a pass, before any copy, and leaves the pass's results valid. Without it none
     * is kept. */
    void (*keep_rows)(runner *self, const batch *rows, const uint32_t *kept);
};

static inline bool runner_picks(const runner *model) {
    return model->start;
}
