/* The disk tier's folder of entries, which is kept within a budget of bytes. Any number of threads and processes may
 * use it at once.
 *
 * An entry appears by a rename and never changes, so readers take no lock. A writer locks the file that holds the
 * folder's size, and raises that size before it writes. If it is killed, the recorded size is therefore too high,
 * never too low. */
#pragma once

#include "base/file.h"
#include "store/entry.h"

typedef struct {
    char path[PATH_MAX];
    uint64_t budget_bytes;
} store_folder;

/* Creates `path` if it is missing, and inside it the private folder that holds the entries. */
pl_status folder_open(const char *path, uint64_t budget_bytes, store_folder *out, pl_error *error);

bool folder_has(const store_folder *f, const entry_id *id);

/* Marks the entry as recently used, which also protects its ancestors from eviction. Returns false if it is not
 * there. */
bool folder_touch(const store_folder *f, const entry_id *id);

/* Reads and checks a file that must have `size` bytes, its header included. One that fails the check is removed. */
pl_status folder_read(const store_folder *f, const entry_id *id, uint8_t *bytes, size_t size, pl_error *error);

/* Fills in the header of `bytes` and writes the file, evicting others if it must. Does nothing if the parent is not
 * there. */
pl_status folder_write(const store_folder *f, const entry_id *id, entry_short_id parent, uint8_t *bytes, size_t size,
                       pl_error *error);

/* Measures the folder again, clears what a killed writer left, and evicts down to the budget. */
pl_status folder_tidy(const store_folder *f, pl_error *error);
