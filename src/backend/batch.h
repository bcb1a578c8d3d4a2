/* The rows of one pass: a flat, ragged batch over paged state. */
#pragma once

#include "backend/pick.h"

enum { PAGE_TOKENS = 32, BATCH_MAX_TENTATIVE = 64 };

/* The recurrent state after a span's first `rows` rows is also written to `state`. */
typedef struct {
    uint32_t rows, state;
} batch_snapshot;

/* Some consecutive rows of one sequence. State for all earlier positions is already in its pages. */
typedef struct {
    uint32_t first_row, row_count;
    uint32_t position;     /* of the first row */
    const uint32_t *pages; /* pages[p / PAGE_TOKENS] holds position p, up to the last row's */

    /* For windowed layers with a pool of their own; indexed like `pages`. An entry that no row's window reaches is
     * some id in that pool, whose page may hold anything. */
    const uint32_t *window_pages;

    /* For recurrent layers. `state` holds all earlier positions; at position 0 it holds anything and counts as zero.
     * The pass advances it over all but the last `tentative_rows`, which leave it alone until runner.keep_rows. */
    uint32_t state;
    uint32_t tentative_rows;         /* fewer than row_count, and at most BATCH_MAX_TENTATIVE in a batch */
    const batch_snapshot *snapshots; /* `rows` rises from 1 on, and counts no tentative row */
    uint32_t snapshot_count;
} batch_span;

typedef struct {
    const pl_token *tokens; /* one a row, each below vocab_size; or a slot, whose bad ids count as 0 */
    uint32_t row_count;
    const batch_span *spans; /* in row order, covering every row; at most one a sequence */
    uint32_t span_count;
    const uint32_t *logit_rows; /* rising; may be empty */
    uint32_t logit_row_count;
    bool time_ops;
    const uint32_t *tap_layers; /* layers whose outputs are wanted for every row, side by side in this order */
    uint32_t tap_count;
    const pick *picks; /* NULL, or one for each logit row. Only for a backend that picks */
    bool time_span;    /* asks a backend with a clock of its own for the pass's span */
} batch;
