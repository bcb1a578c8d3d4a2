/* The name and the header of one file of the disk tier. docs/disk-cache.md gives the format. */
#pragma once

#include "store/key.h"

enum { ENTRY_VERSION = 1, ENTRY_HEADER_BYTES = 64, ENTRY_NAME_SIZE = 40 };

/* What a file's name holds: the first 8 bytes of the entry's key, and of its parent's. The parent is the entry
 * without which this one is useless, such as the page before. */
typedef struct {
    uint64_t self, parent; /* `parent` is 0 for the first page of a prompt */
} entry_short_id;

typedef struct {
    store_key key;
    uint64_t parent;
} entry_id;

uint64_t entry_short_key(const store_key *key);
entry_short_id entry_short_id_of(const entry_id *id);

void entry_write_name(entry_short_id id, char name[ENTRY_NAME_SIZE]);

/* Parses a name. Returns false for any text that entry_write_name would not write. */
bool entry_read_name(const char *name, entry_short_id *out);

/* Fills in the header of a file of `size` bytes, whose payload follows it. */
void entry_seal(uint8_t *bytes, size_t size, const store_key *key);

/* Checks the header and the checksum of a file, which may hold anything, and gives its key. A bad file is
 * PL_ERR_FORMAT, with a message that says what is wrong. */
pl_status entry_parse(const uint8_t *bytes, size_t size, store_key *key, pl_error *error);
