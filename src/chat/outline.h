/* Checks whether a template shows every message of a conversation.
 *
 * A template may trim, quote or escape a text, so the text itself cannot be looked for in the prompt. Instead, an
 * *outline* of the conversation is rendered. In it, each text, each call's arguments and a tool's description are
 * replaced by one numbered word. */
#pragma once

#include "chat/variables.h"

#define OUTLINE_TOOLS SIZE_MAX

typedef struct {
    bool rendered;       /* false if the template refused the outline, which then says nothing */
    bool is_whole;       /* every word was shown */
    bool is_in_order;    /* and first shown in the order of the messages */
    bool runs_together;  /* nothing at all stands between two of them */
    size_t first_hidden; /* the index of a message that was not shown, or OUTLINE_TOOLS */
} outline_result;

/* `given` has not been mended yet. The only error is running out of memory. */
pl_status outline_check(const chat_variables *given, const chat_dialect *dialect, mend_set mends, outline_result *out,
                        pl_error *error);
