/* The drafter that needs no weights: it proposes what followed the same tokens before. docs/lookup.md says how.
 *
 * Its groups share what it remembers across requests, so one thread at a time calls all of them. */
#pragma once

#include "paceline/drafter.h"

/* The values of pl_draft_round.sources. */
enum { LOOKUP_FROM_REQUEST, LOOKUP_FROM_REPLIES, LOOKUP_FROM_CANDIDATES };

/* Fills in `drafter`. */
pl_status lookup_drafter_create(pl_drafter *drafter, pl_error *error);

/* Dispose of its groups first. Also accepts a zeroed struct. */
void lookup_drafter_destroy(pl_drafter *drafter);
