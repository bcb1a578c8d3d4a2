#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/limit.h"
#include "base/printable.h"

void error_write(pl_error *error, pl_status status, const char *format, ...) {
    if (!error) return;
    char message[sizeof error->message]; /* an argument may be the old message */
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    size_t length = strlen(message);
    if (status == PL_ERR_MEMORY && !strstr(message, "(ulimit -"))
        snprintf(message + length, sizeof message - length, "%s", limit_on_memory().text);
    error->status = status;
    /* Messages quote file contents and may be cut by the buffer, yet must stay one line of valid UTF-8. */
    printable_line(error->message, sizeof error->message, message, strlen(message));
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
    char message[512], line[sizeof message];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    printable_line(line, sizeof line, message, strlen(message));
    sink->send(sink->user, line);
}
