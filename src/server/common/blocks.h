/* Keeps a chat's reply as a list of blocks: reasoning, text and tool calls, in the order in which the model wrote them.
 * The dialects build their messages and stream events from these. Start a list from {0}. */
#pragma once

#include "base/json.h"

typedef enum { BLOCK_REASONING, BLOCK_TEXT, BLOCK_CALL } block_kind;

typedef struct {
    block_kind kind;
    uint64_t id; /* random */
    buf text;    /* of a call: its arguments */
    const char *name;
    uint32_t call_index;
} block;

typedef struct {
    block *items;
    size_t count, capacity;

    /* A stream has sent `sent` bytes of the block `current`, and has announced that block if `opened` is true. */
    size_t current, sent;
    bool opened;
} block_list;

/* Adds an event's text and calls, and returns false if memory ran out. A call's name is borrowed from the request. */
bool blocks_add(block_list *list, const pl_event *event);
void blocks_free(block_list *list);

typedef struct {
    enum { STEP_OPEN, STEP_ADD, STEP_CLOSE } kind;
    const block *block;
    size_t index;
    pl_string text; /* what STEP_ADD adds */
} block_step;

/* The next thing that a stream has yet to say, if any. The last block is closed once the reply has `ended`. */
bool blocks_next_step(block_list *list, bool ended, block_step *step);

/* The block's id as a string such as "PREFIX_0123456789abcdef". NULL if memory ran out. */
json_t *block_id(const block *b, const char *prefix);

/* These three fail only when memory runs out. */

/* Parses a call's arguments, for json_decref. They are NULL if the reply ended in the middle of them. */
pl_status block_parse_arguments(const block *call, json_t **arguments);

/* Whether the block is a call whose arguments are complete. */
pl_status block_is_whole_call(const block *b, bool *whole);

/* Whether the last block is such a call. */
pl_status blocks_end_in_call(const block_list *list, bool *ends);
