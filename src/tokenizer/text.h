/* Small text helpers that the tokenizer's stages share. */
#pragma once

#include <string.h>

#include "base/buf.h"
#include "base/text.h"
#include "base/utf8.h"

/* U+2581, which SentencePiece writes for a space. */
#define SPACE_MARK "\xE2\x96\x81"
enum { SPACE_MARK_LENGTH = 3 };

/* Valid UTF-8 on its way through the stages. */
typedef struct {
    const char *data;
    size_t length;
    const char *from_user; /* NULL, or for each byte whether a user wrote it */
    bool at_start;         /* it begins the whole text */
} segment;

static inline segment segment_slice(segment s, size_t start, size_t end) {
    return (segment){s.data + start, end - start, s.from_user ? s.from_user + start : NULL, s.at_start && start == 0};
}

static inline bool segment_has_user_text(segment s, size_t start, size_t end) {
    return s.from_user && memchr(s.from_user + start, true, end - start);
}

static inline pl_string text_of(const buf *b) {
    return (pl_string){buf_text(b), b->length};
}

static inline bool text_starts_with_mark(const char *text, size_t length) {
    return length >= SPACE_MARK_LENGTH && memcmp(text, SPACE_MARK, SPACE_MARK_LENGTH) == 0;
}

/* Where the character that starts at `at` ends. */
static inline size_t text_next_char(const char *text, size_t length, size_t at) {
    do at++;
    while (at < length && utf8_is_continuation(text[at]));
    return at;
}

/* Append `text` with SPACE_MARK for each space, or the other way round. */
void text_mark_spaces(pl_string text, buf *out);
void text_unmark_spaces(pl_string text, buf *out);

/* Append `text` in the alphabet of byte-level vocabularies, where each byte is a printable character, or the other way
 * round. A spelling with a character from outside that alphabet stands for itself. */
void text_spell_bytes(pl_string text, buf *out);
void text_unspell_bytes(pl_string text, buf *out);
