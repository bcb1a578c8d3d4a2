/* Calls as JSON objects between <tool_call> tags, which several formats share. */
#pragma once

#include "chat/formats/pieces.h"

/* Small models leave out either tag, or put a list of calls between one pair of them. `gap` is inside the tags. */
#define HERMES_END(gap) MAYBE(GAP "]") EITHER(gap "</tool_call>", "")
#define HERMES_LEAD(gap) gap MAYBE("[" GAP) JSON_NAME_LEAD
#define HERMES_CALLS(gap)                                                                                              \
    {                                                                                                                  \
        .open = "<tool_call>", .lead = HERMES_LEAD(gap), .named = JSON_NAMED("arguments"), .tail = JSON_TAIL,          \
        .next = EITHER(HERMES_END(gap) MARGIN "<tool_call>" HERMES_LEAD(gap), JSON_COMMA JSON_NAME_LEAD),              \
        .close = HERMES_END(gap), .bare = JSON_NAME_LEAD                                                               \
    }
