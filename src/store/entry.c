#include "store/entry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct {
    char magic[12];
    uint32_t version;
    uint64_t payload_bytes;
    store_key key;
    uint64_t checksum;
} header;

_Static_assert(sizeof(header) == ENTRY_HEADER_BYTES, "the header has no padding");

#define MAGIC "PACELINE-KV\n"

uint64_t entry_short_key(const store_key *key) {
    uint64_t start = 0;
    for (size_t i = 0; i < sizeof start; i++) start = start << 8 | key->bytes[i];
    return start;
}

entry_short_id entry_short_id_of(const entry_id *id) {
    return (entry_short_id){entry_short_key(&id->key), id->parent};
}

void entry_write_name(entry_short_id id, char name[ENTRY_NAME_SIZE]) {
    snprintf(name, ENTRY_NAME_SIZE, "%016" PRIx64 "-%016" PRIx64 ".kv", id.self, id.parent);
}

bool entry_read_name(const char *name, entry_short_id *out) {
    char *rest, again[ENTRY_NAME_SIZE];
    out->self = strtoull(name, &rest, 16);
    if (*rest != '-') return false;
    out->parent = strtoull(rest + 1, NULL, 16);
    entry_write_name(*out, again);
    return strcmp(name, again) == 0;
}

static uint64_t checksum_of(const header *h, const uint8_t *bytes) {
    uint64_t seed = XXH3_64bits(h, offsetof(header, checksum));
    return XXH3_64bits_withSeed(bytes + sizeof *h, h->payload_bytes, seed);
}

void entry_seal(uint8_t *bytes, size_t size, const store_key *key) {
    header h = {.version = ENTRY_VERSION, .payload_bytes = size - sizeof h, .key = *key};
    memcpy(h.magic, MAGIC, sizeof h.magic);
    h.checksum = checksum_of(&h, bytes);
    memcpy(bytes, &h, sizeof h);
}

pl_status entry_parse(const uint8_t *bytes, size_t size, store_key *key, pl_error *error) {
    header h;
    if (size < sizeof h) return error_set(error, PL_ERR_FORMAT, "it is cut short");
    memcpy(&h, bytes, sizeof h);
    if (memcmp(h.magic, MAGIC, sizeof h.magic) != 0) return error_set(error, PL_ERR_FORMAT, "it is not a cache file");
    if (h.version != ENTRY_VERSION)
        return error_set(error, PL_ERR_FORMAT, "its version is %" PRIu32 ", not %d", h.version, ENTRY_VERSION);
    if (h.payload_bytes != size - sizeof h) return error_set(error, PL_ERR_FORMAT, "its size is not what it states");
    if (h.checksum != checksum_of(&h, bytes)) return error_set(error, PL_ERR_FORMAT, "its checksum is wrong");
    *key = h.key;
    return PL_OK;
}
