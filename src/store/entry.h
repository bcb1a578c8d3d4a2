/* One file of the disk tier, as bytes and by name. docs/disk-cache.md gives the format. */
#pragma once

#include "store/key.h"

enum { ENTRY_VERSION = 1, ENTRY_HEADER_BYTES = 64, ENTRY_NAME_SIZE = 40 };

/* What a file's name holds: the starts of its key and of its parent's, without which it is of no use. */
typedef struct {
    uint64_t self, parent; /* `parent` is 0 for a text's first page */
} entry_place;

typedef struct {
    store_key key;
    uint64_t parent;
} entry_id;

uint64_t entry_short_key(const store_key *key);
entry_place entry_place_of(const entry_id *id);

void entry_write_name(entry_place place, char name[ENTRY_NAME_SIZE]);

/* False unless entry_write_name gives this very name. */
bool entry_read_name(const char *name, entry_place *out);

/* Fills in the header of a file of `size` bytes, whose payload follows it. */
void entry_seal(uint8_t *bytes, size_t size, const store_key *key);

/* Checks any bytes, and gives the key of the payload that follows their header. PL_ERR_FORMAT says what is wrong. */
pl_status entry_parse(const uint8_t *bytes, size_t size, store_key *key, pl_error *error);
