/* Records why a request is refused: an HTTP status and a message, which a dialect then puts into its own error body.
 * Start from {0}. Only the first cause is kept, so code can make many checks in a row and test `status` once. */
#pragma once

#include "base/buf.h"

enum { MAX_FIELD_PATH = 96 };

typedef struct {
    int status;                 /* HTTP's; 0 while nothing is wrong */
    const char *code;           /* a literal, or NULL */
    char param[MAX_FIELD_PATH]; /* the field at fault, or empty */
    pl_error why;
    size_t loggable; /* how many bytes at the start of the message are known not to quote the request */
} refusal;

/* The client gets the whole message. The log gets it up to the first %s or %c, which may be the client's own text. */
void refuse(refusal *r, int status, const char *code, const char *format, ...) PRINTF_LIKE(4);

/* A 400 whose message is the field's name followed by the rest. */
void refuse_field(refusal *r, const char *field, const char *format, ...) PRINTF_LIKE(3);

/* For a field that asks for something which the server lacks. */
void refuse_unsupported(refusal *r, const char *field);

/* Takes the outcome of a library call, and returns whether it was PL_OK. */
bool refuse_unless_ok(refusal *r, pl_status status, const pl_error *error);

/* Returns whether there was memory. */
bool refuse_unless_allocated(refusal *r, bool allocated);

/* Whether the same request may succeed later, and so is told Retry-After. */
bool refusal_is_temporary(const refusal *r);

/* Appends the code and the part of the message that may be logged. */
void refusal_write_for_log(const refusal *r, buf *out);
