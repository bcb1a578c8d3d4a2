/* Names for state that outlive the process. They are SHA-256, since a collision would serve another user's state. */
#pragma once

#include "base/file.h"
#include "base/pool.h"

typedef struct {
    uint8_t bytes[32];
} store_key;

/* The key of `length` bytes after `before`. False if OpenSSL fails, which leaves *out of no use. */
bool key_extend(const store_key *before, const void *bytes, size_t length, store_key *out);

/* Extends *key by a text, or by all that a file holds, which `threads` read. */
pl_status key_add_text(store_key *key, const char *text, size_t length, pl_error *error);
pl_status key_add_file(store_key *key, const file *f, pool *threads, pl_error *error);
