/* Reads and checks the tools that a chat request offers (docs/tools.md). */
#pragma once

#include "base/json.h"

typedef enum { TOOLS_ABSENT, TOOLS_BANNED, TOOLS_OPTIONAL, TOOLS_REQUIRED } tool_use;

typedef struct {
    tool_use use;
    bool parallel;
    json_t *offered;  /* each name's "function" object; NULL when there are no tools */
    json_t *callable; /* those that the tool choice allows; NULL when no call may come */
} tool_offer;

/* Checks "tools", "tool_choice" and "parallel_tool_calls". Errors name the field. Release it either way. */
pl_status tool_offer_read(const json_t *chat, tool_offer *out, pl_error *error);

/* Call this for each copy of the struct. */
void tool_offer_retain(const tool_offer *offer);
void tool_offer_release(const tool_offer *offer);

/* Checks the fields that a tool and a tool call have in common. An error's message starts with the rest of the field's
 * path, for the caller to complete. */
pl_status tool_check_function(const json_t *holder, pl_error *error);

/* Puts "array[index]" before such an error. */
pl_status chat_error_within(pl_status status, pl_error *error, const char *array, size_t index);
