/* Gemma 4: the arguments are an object with bare keys, and a token stands for the quotes around a raw string. */
#include "chat/formats/pieces.h"

/* The template writes the text of a message after its calls' results, and then ends the turn for good. */
const reply_format format_gemma4 = {
    .name = "gemma4",
    .reasoning = {.open = "<|channel>thought", .close = "<channel|>"},
    .calls = {.open = "<|tool_call>",
              .lead = GAP "call:",
              .tail = GAP "<tool_call|>",
              .next = MAYBE(MARGIN) "<|tool_call>" GAP "call:"},
    .literals = {.raw_quote = "<|\"|>"},
    .turn_end = "<turn|>\n",
    .turn_start = "<|turn>model\n",
};
