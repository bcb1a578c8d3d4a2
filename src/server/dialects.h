/* The list of the APIs that the server speaks, and the search for a request's route among them. */
#pragma once

#include "server/common/dialect.h"

typedef struct {
    const dialect *dialect; /* never NULL, so that an unknown path too can be refused in some dialect's words */
    const route *route;     /* NULL if the path is no route */
} route_match;

route_match dialects_find_route(const char *path);
