#include "base/printable.h"

#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

enum { SPELLING_BYTES = sizeof "\\u0000" };

/* Writes how the first character of `text` is shown, and returns how many bytes of `text` that covers. */
static size_t spell(const char *text, size_t length, const char *invalid, char out[SPELLING_BYTES]) {
    uint32_t code;
    int width = utf8_decode(text, length, &code);
    if (width <= 0) {
        snprintf(out, SPELLING_BYTES, "%s", invalid);
        return width ? (size_t)-width : length;
    }
    if (code < 0x20 || (code >= 0x7f && code < 0xa0)) {
        snprintf(out, SPELLING_BYTES, "\\u%04x", (uint8_t)code);
    } else {
        memcpy(out, text, (size_t)width);
        out[width] = '\0';
    }
    return (size_t)width;
}

void printable_append(buf *out, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        char shown[SPELLING_BYTES];
        if (text[at] == '\n' || text[at] == '\t' || (text[at] == '\r' && at + 1 < length && text[at + 1] == '\n')) {
            buf_putc(out, text[at++]);
        } else {
            at += spell(text + at, length - at, UTF8_REPLACEMENT, shown);
            buf_puts(out, shown);
        }
    }
}

void printable_line(char *out, size_t size, const char *text, size_t length) {
    size_t used = 0;
    for (size_t at = 0; at < length;) {
        char shown[SPELLING_BYTES] = " ";
        bool is_blank = text[at] == '\n' || text[at] == '\t' || text[at] == '\r';
        at += is_blank ? 1 : spell(text + at, length - at, "?", shown);
        size_t width = strlen(shown);
        if (used + width >= size) break;
        memcpy(out + used, shown, width);
        used += width;
    }
    out[used] = '\0';
}
