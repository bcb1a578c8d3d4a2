#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

/* Messages quote file contents and may be cut by the buffer, yet must stay one line of valid UTF-8. */
static void make_printable(char *message) {
    size_t length = strlen(message);
    for (size_t at = 0; at < length;) {
        uint32_t code;
        int width = utf8_decode(message + at, length - at, &code);
        if (width <= 0) message[at] = '?';
        if (width == 1 && (code < 0x20 || code == 0x7f)) message[at] = ' ';
        at += width > 0 ? (size_t)width : 1;
    }
}

void error_write(pl_error *error, pl_status status, const char *format, ...) {
    if (!error) return;
    char message[sizeof error->message]; /* an argument may be the old message */
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    make_printable(message);
    error->status = status;
    memcpy(error->message, message, strlen(message) + 1);
}

void error_prefix(pl_error *error, const char *format, ...) {
    if (!error) return;
    char context[sizeof error->message];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    error_write(error, error->status, "%s: %s", context, error->message);
}

void notice_send(const notice_sink *sink, const char *format, ...) {
    if (!sink || !sink->send) return;
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    make_printable(message);
    sink->send(sink->user, message);
}
