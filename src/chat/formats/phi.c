/* Phi-4-mini: a JSON list of calls between two tokens. The other Phi models were not trained to call tools. */
#include "chat/formats/pieces.h"

/* The template takes the tools in the system message, and leaves past calls to the content of their message. That of
 * Phi-4-mini-reasoning does not mention the tags in which its model reasons. */
const reply_format format_phi = {
    .name = "phi",
    .reasoning = {.open = THINK_OPEN, .close = THINK_CLOSE},
    .calls = JSON_LIST_CALLS("<|tool_call|>", "", GAP "<|/tool_call|>"),
    .clue = "<|/tool|>",
};
