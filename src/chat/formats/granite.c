/* Granite 3.1 to 3.3: a token, and then a JSON list of calls. Granite 4 has the JSON format. */
#include "chat/formats/pieces.h"

/* The template lists the tools, but leaves past calls to the content of their message. */
const reply_format format_granite = {
    .name = "granite",
    .reasoning = {.open = THINK_OPEN,
                  .close = THINK_CLOSE,
                  .answer_open = "<response>",
                  .answer_close = "</response>",
                  .only_after_reasoning = true},
    .calls = JSON_LIST_CALLS("<|tool_call|>", "", ""),
    .clue = "<|tool_call|> followed by a JSON list",
};
