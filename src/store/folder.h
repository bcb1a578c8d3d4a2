/* A folder of entries under a budget, which any number of threads and processes may use at once.
 *
 * Entries appear by rename and never change, so readers take no lock. Writers take turns by a lock on the file that
 * holds the folder's size; they raise that before they write, so being killed can only leave it too high. */
#pragma once

#include "store/entry.h"

typedef struct {
    char path[PATH_MAX];
    uint64_t budget_bytes;
} store_folder;

/* Makes what is missing of `path`, and in it the private folder that the entries go to. */
pl_status folder_open(const char *path, uint64_t budget_bytes, store_folder *out, pl_error *error);

bool folder_has(const store_folder *f, const entry_id *id);

/* Counts as a use of the entry, and so of its ancestors. False if it is not there. */
bool folder_touch(const store_folder *f, const entry_id *id);

/* Reads and checks a file that must have `size` bytes, its header included. One that fails the check is removed. */
pl_status folder_read(const store_folder *f, const entry_id *id, uint8_t *bytes, size_t size, pl_error *error);

/* Seals and writes a file, evicting others if it must. Does nothing if the entry's parent is not there. */
pl_status folder_write(const store_folder *f, const entry_id *id, entry_place parent, uint8_t *bytes, size_t size,
                       pl_error *error);

/* Measures the folder again, clears what a killed writer left, and evicts down to the budget. */
pl_status folder_tidy(const store_folder *f, pl_error *error);
