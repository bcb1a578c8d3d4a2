/* Refuses foreign fields: those that would change the answer on another server or on another route, and that this route
 * does not honour. Ignoring one would silently give the client something other than it asked for. A field whose value
 * asks for nothing, such as "mirostat": 0, is accepted. */
#pragma once

#include "server/common/fields.h"

/* The fields of the table in foreign.c that one route accepts, because it reads them itself or has no use for them.
 * Each member is a list of names with spaces between them, or NULL. */
typedef struct {
    bool is_chat; /* the route takes a conversation, with tools and reasoning, and not a text to continue */
    const char *in_request, *in_message, *in_tool;
} route_fields;

typedef enum {
    FOREIGN_PROMPT,  /* in the request, and shapes the prompt */
    FOREIGN_REPLY,   /* in the request, and matters only where a reply is generated */
    FOREIGN_MESSAGE, /* in one message */
    FOREIGN_TOOL,    /* in one tool's definition */
} foreign_place;

/* Checks the object `f`, which is the request, a message or a tool, as `place` says. */
void foreign_refuse(const fields *f, const route_fields *accepted, foreign_place place);
