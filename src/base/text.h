/* Compares pl_string values, which are a pointer and a length and need not end in a NUL. */
#pragma once

#include <string.h>

#include "paceline/paceline.h"

static inline pl_string text_from(const char *terminated) {
    return (pl_string){terminated, strlen(terminated)};
}

static inline bool text_equals(pl_string a, pl_string b) {
    return a.length == b.length && (!a.length || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool text_is(pl_string text, const char *word) {
    return text_equals(text, text_from(word));
}

static inline bool text_starts_with(pl_string text, pl_string prefix) {
    return text.length >= prefix.length && text_equals((pl_string){text.data, prefix.length}, prefix);
}

/* Compares byte by byte, as strcmp does; a prefix comes before the longer text. Neither pointer may be NULL. */
static inline int text_compare(pl_string a, pl_string b) {
    int order = memcmp(a.data, b.data, a.length < b.length ? a.length : b.length);
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

/* The value of a decimal or hexadecimal digit, and 16 for any other character. */
static inline unsigned text_digit_value(int c) {
    if (c >= '0' && c <= '9') return (unsigned)(c - '0');
    if (c >= 'a' && c <= 'f') return (unsigned)(c - 'a' + 10);
    return c >= 'A' && c <= 'F' ? (unsigned)(c - 'A' + 10) : 16;
}
