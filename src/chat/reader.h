/* Finds the tool calls in a streamed reply, after its reasoning has been split from its content. Only one thread at a
 * time may use a reader.
 *
 * Calls are in the content, or at the end of reasoning that was never closed. So reasoning is held back for as long as
 * it could be calls. Content that follows a schema or a grammar is never a call, even where it looks like one. */
#pragma once

#include "chat/calls.h"
#include "grammar/grammar.h"

typedef struct {
    call_parser calls;
    bool has_content;

    /* If a rule fixes the content: whether the answer is calls instead, and the text that has come while that is
     * unknown. */
    enum { ANSWER_UNDECIDED, ANSWER_CALLS, ANSWER_CONTENT } answer;
    buf undecided;

    buf held;          /* reasoning that may turn out to be calls */
    call_parser trial; /* reads it, if `tried` */
    size_t tried;      /* how much of it the trial has seen */

    buf reasoning, text;
} chat_reader;

/* The shape must have callable tools. They and `g`, the reply's grammar, must outlive the reader. */
chat_reader chat_reader_start(const reply_shape *shape, const grammar *g);

/* Rewrites the event's reasoning, text and calls, which then last until the next call. `ends_in_reasoning` is true only
 * for the last event of a reply whose reasoning is still open. False once memory has run out. */
bool chat_reader_read(chat_reader *reader, pl_event *event, bool ends_in_reasoning);

void chat_reader_free(chat_reader *reader);
