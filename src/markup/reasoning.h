/* Splits a streamed reply into reasoning and content. The result does not depend on how the text is cut.
 *
 * Reasoning lies between an opening marker that starts the reply (or that the prompt left open) and the first closing
 * one. Whitespace next to the two is dropped, and any later one is content. One thread at a time uses a splitter. */
#pragma once

#include "markup/marker.h"

/* All are NULL for a model that does not reason. */
typedef struct {
    const char *open, *close;

    /* Some formats put the answer between markers too. A reply is then a series of such parts in any order, and these
     * markers are dropped. */
    const char *answer_open, *answer_close;
    bool only_after_reasoning; /* they are ordinary text, which an answer may also start with */
} reasoning_markers;

/* Where the prompt leaves the reply. */
typedef enum {
    THINKING_POSSIBLE,
    THINKING_OPEN,
    THINKING_CLOSED,
    THINKING_OVER, /* the answer has begun */
} thinking_state;

typedef enum {
    REASONING_CONTENT,   /* all that follows is content */
    REASONING_UNDECIDED, /* nothing yet but whitespace and the start of a marker */
    REASONING_OPENED,    /* in the reasoning, before its first word */
    REASONING_INSIDE,
    REASONING_CLOSED, /* after a part, before the first word of the next */
    REASONING_ANSWER, /* between the answer's markers */
} reasoning_state;

/* Zeroed, it takes everything for content. */
typedef struct {
    reasoning_markers markers; /* the strings are borrowed */
    reasoning_state state;
    bool has_reasoned; /* the closing marker has come */
    buf held;          /* text whose side is not yet known */
} reasoning_splitter;

reasoning_splitter reasoning_start(reasoning_markers markers, thinking_state thinking);

/* Appends to each side what is now certain, never part of a character that came whole. `last` says that the reply has
 * ended. A failed allocation sets `failed` in the buffers. */
void reasoning_feed(reasoning_splitter *splitter, pl_string text, bool last, buf *reasoning, buf *content);

void reasoning_free(reasoning_splitter *splitter);
