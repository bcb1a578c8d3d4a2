/* LFM2 and LFM2.5: a Python list of calls with keyword arguments, which words may follow. */
#include "chat/formats/pieces.h"

/* The first templates list the tools, but leave past calls to the content of their message. */
const reply_format format_lfm2 = {
    .name = "lfm2",
    .calls = {.open = "<|tool_call_start|>",
              .lead = GAP "[" GAP,
              .named = "(" GAP,
              .tail = ")",
              .next = JSON_COMMA,
              .close = GAP "]" GAP "<|tool_call_end|>",
              .text_follows = true},
    .parameters = {.named = GAP "=" GAP, .after = GAP, .between = "," SPACE},
    .literals = {.python = true},
    .clue = "List of tools: ",
};
