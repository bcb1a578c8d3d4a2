/* GigaChat 3.1: a token, and then one call as a JSON object. */
#include "chat/formats/pieces.h"

const reply_format format_gigachat = {
    .name = "gigachat",
    .calls = {.open = "<|function_call|>",
              .lead = GAP JSON_NAME_LEAD,
              .named = JSON_NAMED("arguments"),
              .tail = JSON_TAIL},
};
