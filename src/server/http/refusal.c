#include "server/http/refusal.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"

static bool formats_text(const char *format) {
    for (const char *at = format; (at = strchr(at, '%')); at += *at != '\0') {
        at += 1 + strspn(at + 1, "0123456789.*#+- hlz");
        if (*at == 's' || *at == 'c') return true;
    }
    return false;
}

static void record(refusal *r, int status, const char *code, const char *field, const char *format, va_list args) {
    if (r->status) return;
    char message[sizeof r->why.message];
    vsnprintf(message, sizeof message, format, args);
    r->status = status;
    r->code = code;
    snprintf(r->param, sizeof r->param, "%s", field);
    error_write(&r->why, PL_ERR_INVALID, "%s%s%s%s", *field ? "'" : "", field, *field ? "' " : "", message);
    size_t named = *field ? strlen(field) + strlen("'' ") : 0;
    r->loggable = formats_text(format) ? named + strcspn(format, "%") : SIZE_MAX;
}

void refuse(refusal *r, int status, const char *code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    record(r, status, code, "", format, args);
    va_end(args);
}

void refuse_field(refusal *r, const char *field, const char *format, ...) {
    va_list args;
    va_start(args, format);
    record(r, 400, NULL, field, format, args);
    va_end(args);
}

void refuse_unsupported(refusal *r, const char *field) {
    refuse_field(r, field, "is not supported; leave it out");
}

bool refuse_unless_ok(refusal *r, pl_status status, const pl_error *error) {
    if (status == PL_OK || r->status) return status == PL_OK;
    switch (status) {
    case PL_ERR_INVALID:
    case PL_ERR_UNSUPPORTED:
        refuse(r, 400, NULL, "%s", error->message);
        return false;
    case PL_ERR_CONTEXT_LENGTH:
        refuse(r, 400, "context_length_exceeded", "%s (--ctx-size)", error->message);
        break;
    case PL_ERR_BUSY:
        refuse(r, 429, "queue_full", "%s (--max-queue)", error->message);
        break;
    default:
        refuse(r, status == PL_ERR_MEMORY ? 503 : 500, NULL, "%s", error->message);
    }
    r->loggable = SIZE_MAX; /* these speak of counts and of the machine */
    return false;
}

bool refuse_unless_allocated(refusal *r, bool allocated) {
    if (!allocated) refuse(r, 503, NULL, "out of memory");
    return allocated;
}

bool refusal_is_temporary(const refusal *r) {
    return r->status == 429 || r->status == 503;
}

void refusal_write_for_log(const refusal *r, buf *out) {
    size_t length = strlen(r->why.message);
    if (r->code) buf_printf(out, "%s: ", r->code);
    buf_append(out, r->why.message, MIN(length, r->loggable));
    if (r->loggable < length)
        buf_puts(out, r->loggable ? "..." : "the reason may quote the request, so only the client is told");
}
