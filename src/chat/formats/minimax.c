/* MiniMax. */
#include "chat/formats/pieces.h"

/* M2 and its successors. */
const reply_format format_minimax = {
    .name = "minimax",
    .calls = {.open = "<minimax:tool_call>",
              .lead = LINE "<invoke name=\"",
              .named = "\">" LINE,
              .tail = "</invoke>",
              .next = LINE "<invoke name=\"",
              .close = LINE "</minimax:tool_call>"},
    .parameters = {.open = "<parameter name=\"", .named = "\">", .close = "</parameter>", .after = LINE},
    .literals = {.python = true},
};

/* M1 always reasons, though its template never mentions the tags. */
const reply_format format_minimax_m1 = {
    .name = "minimax-m1",
    .reasoning = {.open = THINK_OPEN, .close = THINK_CLOSE},
    .calls = {.open = "<tool_calls>",
              .lead = LINE JSON_NAME_LEAD,
              .named = JSON_NAMED("arguments"),
              .tail = JSON_TAIL,
              .next = LINE JSON_NAME_LEAD,
              .close = LINE "</tool_calls>"},
};
