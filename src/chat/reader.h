/* Reads a streamed reply as reasoning, text and tool calls. One thread at a time uses a reader. */
#pragma once

#include "chat/calls.h"
#include "chat/prompt.h"
#include "chat/reasoning.h"

typedef struct {
    reasoning_splitter splitter;
    call_parser calls;
    bool has_reasoning;
    buf reasoning, content, text;
} chat_reader;

/* The shape must outlive the reader. */
chat_reader chat_reader_start(const reply_shape *shape);

/* Replaces the event's text by the three parts, which last until the next call. A control token has no text, so
 * `control` is the spelling of the event's token if it is one, and otherwise NULL. False once memory has run out. */
bool chat_reader_read(chat_reader *reader, pl_event *event, const char *control);

void chat_reader_free(chat_reader *reader);
