/* Splits streamed content into text and tool calls. The result does not depend on how the content is cut.
 *
 * It expects what chat/constraint.h enforces. Anything else stays text. One thread at a time uses a parser. */
#pragma once

#include "chat/tools.h"

typedef enum {
    CALLS_TEXT,
    CALLS_JSON,       /* in the arguments */
    CALLS_CLOSING,    /* after them */
    CALLS_PARAMETERS, /* in the XML form, before a parameter or the closing */
    CALLS_VALUE,
} calls_state;

typedef struct {
    call_form form;
    json_t *callable; /* borrowed: a tool_offer's */
    calls_state state;
    buf held;
    bool spoke; /* there has been more than whitespace since the start or the last call */
    uint32_t call_count;

    /* The call in progress. */
    const json_t *parameters, *value_schema;
    size_t depth, parameter_count;
    bool in_string, escaped, value_is_text;

    /* What the calls since call_parser_clear added. */
    pl_call_delta *deltas;
    size_t delta_count, delta_capacity;
    buf arguments; /* backs the deltas */
    bool failed;   /* for lack of memory */
} call_parser;

/* With a NULL `callable` all is text. */
call_parser call_parser_start(call_form form, json_t *callable);

/* Appends to `text` and to the deltas what is now certain. `last` says that the reply has ended. */
void call_parser_feed(call_parser *p, pl_string content, bool last, buf *text);

void call_parser_clear(call_parser *p);
void call_parser_free(call_parser *p);
