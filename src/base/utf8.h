#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"

/* Reads the character at the start of `text` (length > 0). Returns its width; 0 if the text ends inside what could
 * still become a character; or minus the number of bytes that one U+FFFD replaces. */
int utf8_decode(const char *text, size_t length, uint32_t *code);

/* Returns the width. */
int utf8_encode(uint32_t code, char out[4]);

/* How many leading bytes are whole, valid characters. */
size_t utf8_valid_prefix(const char *text, size_t length);

static inline bool utf8_is_valid(const char *text, size_t length) {
    return utf8_valid_prefix(text, length) == length;
}

static inline bool utf8_is_continuation(char byte) {
    return (byte & 0xC0) == 0x80;
}

static inline size_t utf8_count_characters(const char *text, size_t length) {
    size_t count = 0;
    for (size_t at = 0; at < length; at++) count += !utf8_is_continuation(text[at]);
    return count;
}
