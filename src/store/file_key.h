/* Adds a whole file to a key of the disk tier. The file is hashed a piece at a time, and the pieces' hashes are kept in
 * the tier's folder, so that a model is hashed only once. */
#pragma once

#include "base/file.h"
#include "base/pool.h"
#include "store/key.h"

/* Extends *key in place, by the same value whether or not hashes were found in `folder` or can be kept there. */
pl_status key_add_file(store_key *key, const file *f, const char *folder, pool *threads, pl_error *error);
