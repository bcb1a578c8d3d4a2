/* Fields that shape the answer on another server or another route, and that a route does not honour. Each is refused by
 * name unless its value asks for nothing. */
#pragma once

#include "server/common/fields.h"

typedef enum {
    ROUTE_CHAT = 1,
    ROUTE_MESSAGES = 2,
    ROUTE_RESPONSES = 4,
    ROUTE_COMPLETIONS = 8,
    ROUTE_LLAMA = 16,
} dialect_route;

typedef enum {
    FOREIGN_PROMPT,  /* in the request, and shapes the prompt */
    FOREIGN_REPLY,   /* in the request, and matters only where a reply is generated */
    FOREIGN_MESSAGE, /* in one message */
    FOREIGN_TOOL,    /* in one tool's definition */
} foreign_place;

void foreign_refuse(const fields *f, dialect_route route, foreign_place place);
