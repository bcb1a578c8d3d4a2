/* How failures are reported. A function that can fail returns a pl_status, and writes a one-line message to its
 * pl_error argument, which may be NULL. */
#pragma once

#include "paceline/paceline.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Writes the status and the message. With PL_ERR_MEMORY, it adds any `ulimit` on memory, since that may be the
 * cause. */
void error_write(pl_error *error, pl_status status, const char *format, ...) PRINTF_LIKE(3);

/* Puts "context: " before the message that is already there. */
void error_prefix(pl_error *error, const char *format, ...) PRINTF_LIKE(2);

/* These write the error and evaluate to its status. They are macros so that the static analyzer sees that value. */
#define error_set(error, status, ...) (error_write(error, status, __VA_ARGS__), (status))
#define error_no_memory(error) error_set(error, PL_ERR_MEMORY, "out of memory")

/* Returns from the calling function unless the call gives PL_OK. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        pl_status try_status = (call);                                                                                 \
        if (try_status != PL_OK) return try_status;                                                                    \
    } while (0)

/* Where a module sends things that the user should know but that are not failures. */
typedef struct {
    void (*send)(void *user, const char *message); /* may be NULL */
    void *user;
} notice_sink;

void notice_send(const notice_sink *sink, const char *format, ...) PRINTF_LIKE(2);
