#include "base/printable.h"

#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

size_t printable_character(const char *text, size_t length, const char *invalid, char out[PRINTABLE_BYTES]) {
    uint32_t code;
    int width = utf8_decode(text, length, &code);
    if (width <= 0) {
        snprintf(out, PRINTABLE_BYTES, "%s", invalid);
        return width ? (size_t)-width : length;
    }
    if (code < 0x20 || (code >= 0x7f && code < 0xa0)) {
        snprintf(out, PRINTABLE_BYTES, "\\u%04x", (uint8_t)code);
    } else {
        memcpy(out, text, (size_t)width);
        out[width] = '\0';
    }
    return (size_t)width;
}

void printable_line(char *out, size_t size, const char *text, size_t length) {
    size_t used = 0;
    for (size_t at = 0; at < length;) {
        char shown[PRINTABLE_BYTES] = " ";
        bool is_blank = text[at] == '\n' || text[at] == '\t' || text[at] == '\r';
        at += is_blank ? 1 : printable_character(text + at, length - at, "?", shown);
        size_t width = strlen(shown);
        if (used + width >= size) break;
        memcpy(out + used, shown, width);
        used += width;
    }
    out[used] = '\0';
}
