/* Converts one streamed value, written in a reply format's syntax for literals, to JSON text. Numbers and whitespace
 * stay as they were written. It does not validate, because the reply's grammar has done that. */
#pragma once

#include "chat/format.h"

/* Set the syntax and zero the rest. */
typedef struct {
    literal_syntax syntax;
    enum { LITERAL_BETWEEN, LITERAL_QUOTED, LITERAL_RAW, LITERAL_WHOLE } state;
    char quote;
    bool wants_key;
    buf brackets; /* those that are open */
} literal_reader;

/* Appends to `json` whatever is certain, and returns how much of the text that used. Pass the rest again when there is
 * more. */
size_t literal_read(literal_reader *r, pl_string text, bool last, buf *json);

/* Frees the reader's memory, and makes it ready for another value. */
void literal_reset(literal_reader *r);

/* Appends text as the inside of a JSON string. */
void literal_escape(pl_string text, buf *json);

/* Appends `text` up to `close` in the same way. It holds back an ending that may yet become `close`, or that is part of
 * a character. Returns how much of the text it used, which includes `close` if `*closed` is set. */
size_t literal_read_raw(pl_string text, const char *close, buf *json, bool *closed);
