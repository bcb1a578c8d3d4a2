/* Apertus: a JSON list in which each call is an object whose one key is the name of the tool. */
#include "chat/formats/pieces.h"

/* The closing token is an end token of the published models, and then takes no part in the reply. */
const reply_format format_apertus = {
    .name = "apertus",
    .reasoning = {.open = "<|inner_prefix|>", .close = "<|inner_suffix|>"},
    .calls = {.open = "<|tools_prefix|>",
              .lead = GAP "[" GAP "{" GAP "\"",
              .named = "\"" GAP ":" SPACE,
              .tail = JSON_TAIL,
              .next = JSON_COMMA "{" GAP "\"",
              .close = GAP "]" EITHER("<|tools_suffix|>", "")},
};
