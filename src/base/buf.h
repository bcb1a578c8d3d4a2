/* A growing byte string. Start from {0}. After a failed allocation, `failed` stays set and appends do nothing, so a
 * caller needs to check only once, at the end. */
#pragma once

#include <stdarg.h>

#include "base/error.h"

typedef struct {
    char *data; /* NULL until the first append; then always followed by a NUL */
    size_t length, capacity;
    bool failed;
} buf;

void buf_append(buf *b, const void *bytes, size_t length);
void buf_puts(buf *b, const char *text);
void buf_putc(buf *b, char c);
void buf_printf(buf *b, const char *format, ...) PRINTF_LIKE(2);

/* Appends text with U+FFFD in place of whatever is not UTF-8. */
void buf_append_utf8_lossy(buf *b, const char *text, size_t length);

/* Does the same, and also escapes control characters so that the text is safe on a terminal (see printable.h). Tabs and
 * line ends (LF or CR LF) are kept. */
void buf_append_printable(buf *b, const char *text, size_t length);

/* Keeps only the first `length` bytes. */
void buf_truncate(buf *b, size_t length);

/* Removes the first `length` bytes. */
void buf_drop_front(buf *b, size_t length);

/* Returns the text, which is "" for an empty buffer and never NULL. */
const char *buf_text(const buf *b);

static inline pl_string buf_string(const buf *b) {
    return (pl_string){buf_text(b), b->length};
}

/* Returns the text, which the caller must mem_free, and empties the buffer. Returns NULL if an allocation failed. */
char *buf_take(buf *b);
void buf_free(buf *b);
