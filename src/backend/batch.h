/* Describes the input of one forward pass. A *row* is one token. The rows of all sequences lie in one flat array
 * without padding, and a *span* says which of them belong to a sequence and where that sequence's state is. */
#pragma once

#include "backend/pick.h"
#include "backend/shortlist.h"

enum { PAGE_TOKENS = 32, BATCH_MAX_TENTATIVE = 64 };

/* Asks for a copy of the recurrent state, as it is after the span's first `rows` rows, in the block `state`. */
typedef struct {
    uint32_t rows, state;
} batch_snapshot;

/* Consecutive rows of one sequence. The state for all its earlier positions is already in its pages. */
typedef struct {
    uint32_t first_row, row_count;
    uint32_t position;     /* of the first row, in its sequence */
    const uint32_t *pages; /* the page table: pages[p / PAGE_TOKENS] holds position p */

    /* The page table for sliding-window layers that have a pool of their own. It is indexed like `pages`. An entry that
     * no row's window reaches is still a valid id in that pool, but its page may hold anything. */
    const uint32_t *window_pages;

    /* The block that holds the recurrent layers' state for all earlier positions. At position 0 its contents are
     * ignored and taken as zero. The pass advances it over all but the last `tentative_rows`. Those are speculative,
     * and change it only when the runner's keep_rows accepts them. */
    uint32_t state;
    uint32_t tentative_rows;         /* fewer than row_count, and at most BATCH_MAX_TENTATIVE in a batch */
    const batch_snapshot *snapshots; /* in rising order of `rows`, which is at least 1 and excludes tentative rows */
    uint32_t snapshot_count;
} batch_span;

typedef struct {
    /* One for each row. It is an id below vocab_size, or a slot (pick.h). A slot that holds a bad id is read as token
     * 0. */
    const pl_token *tokens;
    uint32_t row_count;
    const batch_span *spans; /* in row order, covering every row; at most one for each sequence */
    uint32_t span_count;
    const uint32_t *logit_rows; /* the rows whose logits are wanted, in rising order; may be empty */
    uint32_t logit_row_count;
    bool time_ops;
    /* The layers whose hidden states are wanted for every row. They are returned side by side, in this order. */
    const uint32_t *tap_layers;
    uint32_t tap_count;
    const pick *picks; /* NULL, or one for each logit row. Only for a backend that picks */
    bool time_span;    /* asks a backend that has its own clock to time the pass */
    /* May be NULL. The logits of the other tokens are then either the true ones or SHORTLIST_NO_LOGIT. */
    const token_shortlist *shortlist;
} batch;
