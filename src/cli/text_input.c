#include "cli/text_input.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/utf8.h"

enum { MAX_TEXT_BYTES = 256 << 20 };

/* UTF-32LE's mark starts with UTF-16LE's, so it comes first. */
static const struct {
    const char *encoding, *mark;
    size_t length;
} byte_order_marks[] = {
    {"UTF-32LE", "\xFF\xFE\0\0", 4},
    {"UTF-32BE", "\0\0\xFE\xFF", 4},
    {"UTF-16LE", "\xFF\xFE", 2},
    {"UTF-16BE", "\xFE\xFF", 2},
};

/* Replaces `text`, which is in `encoding`, with its UTF-8. */
static pl_status convert(const char *name, const char *encoding, buf *text, pl_error *error) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return error_set(error, PL_ERR_UNSUPPORTED, "%s is %s, which this system cannot convert; save it as UTF-8",
                         name, encoding);
    buf utf8 = {0};
    char *next = text->data;
    size_t left = text->length;
    for (bool more = true; more;) {
        char chunk[4096], *end = chunk;
        size_t room = sizeof chunk;
        more = iconv(converter, &next, &left, &end, &room) == (size_t)-1 && errno == E2BIG;
        buf_append(&utf8, chunk, sizeof chunk - room);
    }
    iconv_close(converter);
    size_t offset = text->length - left;
    buf_free(text);
    *text = utf8;
    if (left) return error_set(error, PL_ERR_INVALID, "%s is %s, but broken at byte %zu", name, encoding, offset);
    return utf8.failed ? error_no_memory(error) : PL_OK;
}

pl_status text_input_check(const char *name, const char *text, size_t length, pl_error *error) {
    if (length && memchr(text, 0, length))
        return error_set(error, PL_ERR_INVALID,
                         "%s holds NUL bytes: it is binary, or UTF-16 with no byte-order mark; save it as UTF-8", name);
    size_t valid = utf8_valid_prefix(text, length), line = 1;
    if (valid == length) return PL_OK;
    for (size_t at = 0; at < valid; at++) line += text[at] == '\n';
    return error_set(
        error, PL_ERR_INVALID,
        "%s is not UTF-8 (byte 0x%02X on line %zu); convert it, for example with 'iconv -f WINDOWS-1252 -t "
        "UTF-8'",
        name, (unsigned char)text[valid], line);
}

/* A lone CR ends a line only in a text with no LF; elsewhere it is content, as in a log with a progress bar. */
static void unify_line_ends(buf *text) {
    bool has_lf = strchr(buf_text(text), '\n') != NULL;
    size_t kept = 0;
    for (size_t at = 0; at < text->length; at++) {
        char c = text->data[at];
        if (c == '\r' && text->data[at + 1] == '\n') continue;
        text->data[kept++] = c == '\r' && !has_lf ? '\n' : c;
    }
    buf_truncate(text, kept);
}

static pl_status decode(const char *name, buf *text, pl_error *error) {
    for (size_t i = 0; i < COUNT_OF(byte_order_marks); i++) {
        size_t length = byte_order_marks[i].length;
        if (text->length < length || memcmp(text->data, byte_order_marks[i].mark, length) != 0) continue;
        TRY(convert(name, byte_order_marks[i].encoding, text, error));
        break;
    }
    if (strncmp(buf_text(text), "\xEF\xBB\xBF", 3) == 0) buf_drop_front(text, 3);
    TRY(text_input_check(name, buf_text(text), text->length, error));
    unify_line_ends(text);
    return PL_OK;
}

pl_status text_input_read(const char *path, buf *out, pl_error *error) {
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    buf text = {0};
    pl_status status = is_stdin ? file_read_fd(STDIN_FILENO, name, MAX_TEXT_BYTES, &text, error)
                                : file_read_all(path, MAX_TEXT_BYTES, &text, error);
    if (status == PL_OK) status = decode(name, &text, error);
    if (status == PL_OK) buf_append(out, buf_text(&text), text.length);
    buf_free(&text);
    return status == PL_OK && out->failed ? error_no_memory(error) : status;
}
