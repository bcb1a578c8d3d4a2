/* Escapes control characters on their way to a terminal, so that a model's text cannot command it. */
#include "cli/terminal.h"

#include <unistd.h>

#include "base/buf.h"

bool terminal_write(FILE *stream, const char *text, size_t length) {
    if (!isatty(fileno(stream))) {
        fwrite(text, 1, length, stream);
        return true;
    }
    buf shown = {0};
    buf_append_printable(&shown, text, length);
    bool whole = !shown.failed;
    fputs(buf_text(&shown), stream);
    buf_free(&shown);
    return whole;
}

bool terminal_write_more(FILE *stream, const buf *text, size_t *printed, bool is_whole) {
    size_t start = *printed, end = text->length;
    if (start == end) return true;
    if (!is_whole && text->data[end - 1] == '\r' && isatty(fileno(stream))) end--;
    *printed = end;
    return terminal_write(stream, text->data + start, end - start);
}
