/* Finds the tool calls in a streamed reply whose reasoning is already apart. One thread at a time uses a reader.
 *
 * Calls are in the content, or at the end of the reasoning of a reply that has no content. Reasoning is therefore held
 * back for as long as it reads as calls. */
#pragma once

#include "chat/calls.h"
#include "grammar/grammar.h"

typedef struct {
    grammar *grammar;
    call_parser calls;
    bool has_content;

    buf held;          /* reasoning that may turn out to be calls */
    call_parser trial; /* reads it, if `tried` */
    size_t tried;      /* how much of it the trial has seen */

    buf reasoning, text;
} chat_reader;

/* The shape must have callable tools. They and `g`, the reply's grammar, must outlive the reader. */
chat_reader chat_reader_start(const reply_shape *shape, grammar *g);

/* Rewrites the event's reasoning, text and calls, which then last until the next call. False once memory has run out.
 */
bool chat_reader_read(chat_reader *reader, pl_event *event);

void chat_reader_free(chat_reader *reader);
