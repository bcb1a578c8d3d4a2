/* Opens the socket on which the server listens. */
#pragma once

#include "base/error.h"

typedef struct {
    int fd; /* non-blocking; the caller closes it */
    unsigned port;
    bool loopback;
} listening_socket;

/* `host` is a name or an address; port 0 takes a free one. */
pl_status listen_open(const char *host, unsigned port, listening_socket *out, pl_error *error);

/* Raises the limit on open files as far as allowed, and returns how many of `wanted` connections it has room for. */
unsigned listen_reserve_descriptors(unsigned wanted);
