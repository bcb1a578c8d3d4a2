#include "tokenizer/text.h"

#include <utf8proc.h>

#include "base/os.h"
#include "base/utf8.h"

static void replace_all(pl_string text, const char *old, const char *replacement, buf *out) {
    size_t at = 0, old_length = strlen(old);
    while (at < text.length) {
        const char *found = os_memmem(text.data + at, text.length - at, old, old_length);
        size_t end = found ? (size_t)(found - text.data) : text.length;
        buf_append(out, text.data + at, end - at);
        if (found) buf_puts(out, replacement);
        at = end + old_length;
    }
}

void text_mark_spaces(pl_string text, buf *out) {
    replace_all(text, " ", SPACE_MARK, out);
}

void text_unmark_spaces(pl_string text, buf *out) {
    replace_all(text, SPACE_MARK, " ", out);
}

/* Printable Latin-1 bytes stand for themselves. The rest (00 to 20, 7F to A0, and AD) take U+0100 onwards, in order. */
enum { LOW_BYTES_AT = 0x100, MIDDLE_BYTES_AT = 0x121, SOFT_HYPHEN_AT = 0x143, SOFT_HYPHEN = 0xAD };

static uint32_t letter_of(uint8_t byte) {
    if (byte <= 0x20) return LOW_BYTES_AT + byte;
    if (byte >= 0x7F && byte <= 0xA0) return MIDDLE_BYTES_AT + byte - 0x7F;
    return byte == SOFT_HYPHEN ? SOFT_HYPHEN_AT : byte;
}

/* -1 for a character outside the alphabet. */
static int byte_of(uint32_t letter) {
    if (letter < LOW_BYTES_AT) return letter_of((uint8_t)letter) == letter ? (int)letter : -1;
    if (letter < MIDDLE_BYTES_AT) return (int)letter - LOW_BYTES_AT;
    if (letter < SOFT_HYPHEN_AT) return (int)letter - MIDDLE_BYTES_AT + 0x7F;
    return letter == SOFT_HYPHEN_AT ? SOFT_HYPHEN : -1;
}

void text_spell_bytes(pl_string text, buf *out) {
    for (size_t at = 0; at < text.length; at++) {
        uint8_t letter[4];
        buf_append(out, letter, (size_t)utf8proc_encode_char((int32_t)letter_of((uint8_t)text.data[at]), letter));
    }
}

void text_unspell_bytes(pl_string text, buf *out) {
    size_t start = out->length, kept = start;
    buf_append(out, text.data, text.length); /* the bytes are no longer, and are written over this copy */
    if (out->failed) return;
    for (size_t at = 0; at < text.length;) {
        uint32_t letter;
        int width = utf8_decode(text.data + at, text.length - at, &letter);
        int byte = width > 0 ? byte_of(letter) : -1;
        if (byte < 0) {
            memcpy(out->data + start, text.data, text.length);
            return;
        }
        out->data[kept++] = (char)byte;
        at += (size_t)width;
    }
    buf_truncate(out, kept);
}
