/* Cohere's Command R7B and later: a JSON list of numbered calls. */
#include "chat/formats/pieces.h"

#define CALL "{" GAP JSON_KEY("tool_call_id") "\"" ID "\"" JSON_COMMA JSON_KEY("tool_name") "\""

const reply_format format_cohere = {
    .name = "cohere",
    .reasoning = {.open = "<|START_THINKING|>",
                  .close = "<|END_THINKING|>",
                  .answer_open = EITHER("<|START_RESPONSE|>", "<|START_TEXT|>"),
                  .answer_close = EITHER("<|END_RESPONSE|>", "<|END_TEXT|>")},
    .calls = {.open = "<|START_ACTION|>",
              .lead = GAP "[" LINE CALL,
              .named = JSON_NAMED("parameters"),
              .tail = JSON_TAIL,
              .next = GAP "," LINE CALL,
              .close = LINE "]" GAP "<|END_ACTION|>"},
};
