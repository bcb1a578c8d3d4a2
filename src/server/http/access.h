/* Checks a request's API key, origin and host against the lists that the server was given. Each list is the text of a
 * flag: it is comma-separated, or NULL if the flag was not given, and "*" allows any origin or host. A header that is
 * absent is passed as NULL. Any thread may call these functions. */
#pragma once

#include <stdbool.h>

/* Which key a caller has: its SHA-256 digest. */
typedef struct {
    unsigned char bytes[32];
} key_digest;

/* Whether a header holds one of the keys, alone or after the word `scheme`, which may be NULL. If so, `*found` is that
 * key. The time taken says nothing about a key's content. */
bool access_find_key(const char *keys, const char *header, const char *scheme, key_digest *found);

/* A page may call the server that it came from, and those that list its origin. */
bool access_allows_origin(const char *origins, const char *origin, const char *host);

/* Keeps out a page whose own name was made to resolve to this machine. A server that listens beyond loopback cannot
 * know its names, so it checks only once it is given some. */
bool access_allows_host(const char *hosts, const char *listening_host, bool loopback, const char *host);
