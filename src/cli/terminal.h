/* Prints text that came from a model. A terminal is shown its control characters, and anything else gets the bytes. */
#pragma once

#include <stdio.h>

#include "base/buf.h"

/* False means no memory; a failed write shows in ferror. */
bool terminal_write(FILE *stream, const char *text, size_t length);

/* Prints what has been appended to `text` since the call that left *printed. Until `is_whole`, a final CR is held back
 * from a terminal, since only the next byte tells whether it ends a line or would overwrite one. */
bool terminal_write_more(FILE *stream, const buf *text, size_t *printed, bool is_whole);
