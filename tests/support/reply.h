/* Gathers a request's events. It asserts nothing, so any thread may use it. */
#pragma once

#include "paceline/paceline.h"

enum { REPLY_MOST_TOKENS = 600, REPLY_MOST_TEXT = 8192 };

typedef struct {
    uint32_t count;
    pl_token tokens[REPLY_MOST_TOKENS];
    float logprobs[REPLY_MOST_TOKENS];
    pl_candidate last_alternatives[REPLY_MOST_TOKENS];
    char text[REPLY_MOST_TEXT]; /* with NULs left out */
} reply_part;

/* Start from {0}. */
typedef struct {
    reply_part prompt, output;
    char reasoning[REPLY_MOST_TEXT];
    bool done;
    int32_t stop_index;
    pl_stats stats;
    double first_op_ms;
    pl_error error;
} reply;

/* `event` may be NULL. Returns whether more can follow. */
bool reply_add(reply *r, const pl_event *event);

/* Whether tokens, logprobs, alternatives and text are the same, bit for bit. */
bool reply_parts_equal(const reply_part *a, const reply_part *b);

/* Whether the six phases add up to the time to the first token. */
bool reply_phases_tile(const reply *r);
