/* Decodes and validates UTF-8, including text that stops in the middle of a character, as a stream of tokens can. To
 * encode, call utf8proc_encode_char. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"

/* Reads the character at the start of `text`, which must not be empty, and returns its width in bytes. Returns 0 if
 * the text ends inside a character that could still be completed. For invalid bytes it returns -N, where one U+FFFD
 * should replace the first N. utf8proc does not tell these two cases apart, so this is our own. */
int utf8_decode(const char *text, size_t length, uint32_t *code);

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
