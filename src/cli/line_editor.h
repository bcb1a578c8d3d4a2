/* Reads messages from the terminal, with editing and history. It draws on stderr. */
#pragma once

#include "base/buf.h"

typedef struct line_editor line_editor;

typedef enum { LINE_READ, LINE_INTERRUPTED, LINE_END } line_result;

/* NULL if memory is short. Sets the process's LC_CTYPE to UTF-8. */
line_editor *line_editor_create(void);
void line_editor_destroy(line_editor *editor);

/* Replaces `message`. Pasted text is one message whatever its lines, and a line that ends with a backslash goes on.
 * LINE_INTERRUPTED needs a SIGINT handler installed without SA_RESTART. */
line_result line_editor_read(line_editor *editor, buf *message);
