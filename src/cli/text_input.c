/* Reads a user's file or standard input, checks that it is UTF-8, and evens out its line ends. */
#include "cli/text_input.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text_file.h"

enum { MAX_TEXT_BYTES = 256 << 20 };

pl_status text_input_check(const char *name, const char *text, size_t length, pl_error *error) {
    return text_file_check(name, (pl_string){text, length}, PL_ERR_INVALID, error);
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
    buf_drop_front(text, text->length - text_file_without_mark(buf_string(text)).length);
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
