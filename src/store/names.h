/* Computes the keys under which a request's entries (state.h) are stored. docs/disk-cache.md lists what a key covers.
 * If hashing fails, these set the request's `has_bad_key`. */
#pragma once

#include "store/state.h"

/* Starts the request's chain of keys from the model and the request's salt. */
void names_begin(const store *s, store_request *r);

/* ref.end must be from 1 to r->count. */
entry_id names_entry(const store *s, store_request *r, entry_ref ref);

/* The entry without which this one is useless, such as the page before. Zeroed for the first page of a prompt. */
entry_short_id names_parent(const store *s, store_request *r, entry_ref ref);
