#include "base/buf.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/printable.h"
#include "base/utf8.h"

static bool make_room(buf *b, size_t extra) {
    if (!b->failed && (extra >= SIZE_MAX - b->length || !mem_reserve(&b->data, &b->capacity, b->length + extra + 1, 1)))
        b->failed = true;
    return !b->failed;
}

void buf_append(buf *b, const void *bytes, size_t length) {
    if (!make_room(b, length)) return;
    if (length) memcpy(b->data + b->length, bytes, length);
    b->length += length;
    b->data[b->length] = '\0';
}

void buf_puts(buf *b, const char *text) {
    buf_append(b, text, strlen(text));
}

void buf_putc(buf *b, char c) {
    buf_append(b, &c, 1);
}

static void buf_vprintf(buf *b, const char *format, va_list args) {
    va_list copy;
    va_copy(copy, args);
    int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    if (length < 0) b->failed = true;
    if (!make_room(b, (size_t)length)) return;
    vsnprintf(b->data + b->length, (size_t)length + 1, format, args);
    b->length += (size_t)length;
}

void buf_printf(buf *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buf_vprintf(b, format, args);
    va_end(args);
}

void buf_append_utf8_lossy(buf *b, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        size_t valid = utf8_valid_prefix(text + at, length - at);
        buf_append(b, text + at, valid);
        at += valid;
        if (at == length) break;
        uint32_t code;
        int width = utf8_decode(text + at, length - at, &code);
        buf_puts(b, UTF8_REPLACEMENT);
        at = width == 0 ? length : at + (size_t)-width;
    }
}

void buf_append_printable(buf *b, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        char shown[PRINTABLE_BYTES];
        if (text[at] == '\n' || text[at] == '\t' || (text[at] == '\r' && at + 1 < length && text[at + 1] == '\n')) {
            buf_putc(b, text[at++]);
        } else {
            at += printable_character(text + at, length - at, UTF8_REPLACEMENT, shown);
            buf_puts(b, shown);
        }
    }
}

void buf_truncate(buf *b, size_t length) {
    if (length >= b->length) return;
    b->length = length;
    b->data[length] = '\0';
}

void buf_drop_front(buf *b, size_t length) {
    length = MIN(length, b->length);
    if (!length) return;
    b->length -= length;
    memmove(b->data, b->data + length, b->length + 1);
}

const char *buf_text(const buf *b) {
    return b->data ? b->data : "";
}

char *buf_take(buf *b) {
    buf_append(b, "", 0);
    char *text = b->failed ? NULL : b->data;
    if (!text) mem_free(b->data);
    *b = (buf){0};
    return text;
}

void buf_free(buf *b) {
    mem_free(b->data);
    *b = (buf){0};
}
