/* Splits a streamed reply into reasoning and content. The result does not depend on how the text is cut.
 *
 * Reasoning is what lies between a <think> that opens the reply (or that the prompt left open) and the first </think>.
 * Whitespace next to the tags is dropped. Any later tag is content. One thread at a time uses a splitter. */
#pragma once

#include "base/buf.h"

#define REASONING_OPEN "<think>"
#define REASONING_CLOSE "</think>"

typedef enum {
    REASONING_UNDECIDED, /* nothing yet but whitespace and the start of an opening tag */
    REASONING_OPENED,    /* in the block, before its first word */
    REASONING_INSIDE,
    REASONING_CLOSED, /* after the block, before the first word of content */
    REASONING_CONTENT,
} reasoning_state;

typedef struct {
    reasoning_state state;
    buf held; /* text whose side is not yet known */
} reasoning_splitter;

/* Unless `enabled`, all is content. `open` says that the prompt ends inside the block. */
reasoning_splitter reasoning_start(bool enabled, bool open);

/* Appends to each side what is now certain, never part of a character that came whole. A failed allocation sets
 * `failed` in the buffers. */
void reasoning_feed(reasoning_splitter *splitter, const char *text, size_t length, buf *reasoning, buf *content);

/* At the end of the reply: appends what was held back. */
void reasoning_finish(reasoning_splitter *splitter, buf *reasoning, buf *content);

void reasoning_free(reasoning_splitter *splitter);
