/* Describes what the reply to a prompt may hold, such as reasoning and tool calls, and in which format. */
#pragma once

#include "chat/format.h"
#include "chat/tools.h"

/* All zeros is plain text. A copy needs tool_offer_retain. */
typedef struct {
    const reply_format *format;
    reasoning_markers reasoning;
    thinking_state thinking;
    bool is_continued; /* the caller wrote the start of the reply: of its reasoning, or of its answer */
    bool thinking_off; /* enable_thinking is false, which not every template heeds */
    tool_offer tools;
    bool content_is_fixed; /* a schema or a grammar rules it, so a call can only be the whole of it */

    /* Past calls are written into their message's content, and the template adds no whitespace before them. So the
     * model's own whitespace is kept in the content, and the next turn's prompt repeats this reply exactly. */
    bool keeps_space;
} reply_shape;

static inline bool reply_has_spoken(const reply_shape *shape) {
    return shape->is_continued && shape->thinking == THINKING_OVER;
}

reasoning_splitter reply_splitter(const reply_shape *shape);

/* Appends every marker that the reply may hold, so that a control token among them can be told by its text. */
void reply_list_markers(const reply_shape *shape, buf *out);
