/* The streaming parser of tool calls: it splits a reply's content into text and calls. The result does not depend on
 * where the stream is cut into pieces.
 *
 * It expects what the grammar of chat/constraint.h enforces, and anything else stays text. Only one thread at a time
 * may use a parser. */
#pragma once

#include "chat/literal.h"
#include "chat/shape.h"
#include "grammar/grammar.h"

typedef enum {
    CALLS_TEXT,
    CALLS_LITERAL,   /* in the arguments' object, or in a parameter's value that is a literal */
    CALLS_PARAMETER, /* before a parameter, or the tail */
    CALLS_RAW_VALUE,
    CALLS_AFTER_VALUE,
    CALLS_TAIL,
    CALLS_BETWEEN, /* after a call: another may come, or the closing */
} calls_state;

typedef struct {
    reply_shape shape; /* its tools are borrowed */
    const grammar *grammar;
    calls_state state;
    buf held;
    bool spoke;     /* there has been more than whitespace since the start or the last call */
    bool malformed; /* a marker that a call needs was missing */
    uint32_t call_count;

    /* The call in progress. */
    const json_t *parameters, *value_schema;
    size_t parameter_count;
    literal_reader literal;
    bool value_is_text;     /* it can be nothing else */
    bool value_claims_text; /* the model marked it as a string */

    /* What the last feed added to the calls. */
    pl_call_delta *deltas;
    size_t delta_count, delta_capacity;
    buf arguments; /* backs the deltas */
    bool failed;   /* for lack of memory */
} call_parser;

/* The shape must have a format and callable tools. `g` is the reply's grammar, or NULL. */
call_parser call_parser_start(const reply_shape *shape, const grammar *g);

/* Appends to `text` whatever is now certain to be text, and sets the deltas. `last` says that the reply has ended. */
void call_parser_feed(call_parser *p, pl_string content, bool last, buf *text);

void call_parser_free(call_parser *p);

/* Moves `*at` forward to the first place where a call starts, or might start once more text comes. If there is none,
 * moves it to the end of the text. */
marker_verdict calls_find(const reply_shape *shape, pl_string text, size_t *at);

/* Whether the answer starts with a call. If so, `*is_bare` says that it has no opening marker. */
marker_verdict calls_start(const reply_shape *shape, pl_string answer, bool *is_bare);
