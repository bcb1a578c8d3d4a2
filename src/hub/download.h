/* Downloads one file into the cache. */
#pragma once

#include "hub/remote.h"

/* Puts a listed file in the snapshot, whole and checked, or not at all. What an interrupted download leaves is resumed.
 * A file that is already there is kept; with `verify`, only if its checksum holds. */
pl_status download_file(const remote *r, const char *name, bool verify, pl_error *error);

/* Whether the cache holds the file, in this snapshot or for another. */
bool download_is_cached(const remote *r, const char *name);
