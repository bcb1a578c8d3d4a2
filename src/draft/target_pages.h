/* Where the target keeps a sequence's keys and values, for a draft head that attends to them. */
#pragma once

#include "paceline/drafter.h"

/* The page tables are as in batch_span. They stay in place while the sequence is in a group, and at each draft they
 * cover its processed tokens. */
typedef struct pl_target_pages {
    const uint32_t *pages, *window_pages;
} pl_target_pages;
