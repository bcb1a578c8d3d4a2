/* Comparing strings that are a pointer and a length. */
#pragma once

#include <string.h>

#include "paceline/paceline.h"

static inline bool text_equals(pl_string a, pl_string b) {
    return a.length == b.length && (!a.length || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool text_is(pl_string text, const char *word) {
    return text_equals(text, (pl_string){word, strlen(word)});
}

static inline bool text_starts_with(pl_string text, pl_string prefix) {
    return text.length >= prefix.length && text_equals((pl_string){text.data, prefix.length}, prefix);
}
