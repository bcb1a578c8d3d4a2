#pragma once

#include "base/json.h"
#include "hub/cache.h"

/* Puts one file in the snapshot, whole and checked, or not at all. `entry` is its part of the listing. What an
 * interrupted download leaves is resumed. A file that is already there is kept; with `verify`, only if its checksum
 * holds. */
pl_status download_file(const revision *r, const char *name, const json_t *entry, bool verify, pl_error *error);
