/* The keys of the disk tier: hashes that identify saved state across processes. They are SHA-256, because a
 * collision would serve one user another's state. */
#pragma once

#include "base/error.h"

typedef struct {
    uint8_t bytes[32];
} store_key;

/* Hashes the key `before` followed by `length` bytes. Returns false if OpenSSL fails; *out is then meaningless. */
bool key_extend(const store_key *before, const void *bytes, size_t length, store_key *out);

/* Extends *key in place. */
pl_status key_add_text(store_key *key, const char *text, size_t length, pl_error *error);
