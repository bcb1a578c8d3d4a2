/* Reads the text that a user hands in, such as a prompt, a schema or a template. */
#pragma once

#include "base/buf.h"

/* Appends a file, or stdin for "-". A byte-order mark is dropped and line ends become LF. Anything that is not UTF-8
 * text is refused by name. */
pl_status text_input_read(const char *path, buf *out, pl_error *error);

/* Fails unless the bytes are UTF-8. `name` is for the message. */
pl_status text_input_check(const char *name, const char *text, size_t length, pl_error *error);
