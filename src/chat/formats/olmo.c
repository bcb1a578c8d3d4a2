/* Olmo 3: a Python call on each line. */
#include "chat/formats/pieces.h"

const reply_format format_olmo = {
    .name = "olmo",
    .calls = {.open = "<function_calls>",
              .lead = GAP,
              .named = "(" GAP,
              .tail = ")",
              .next = LINE,
              .close = GAP "</function_calls>"},
    .parameters = {.named = GAP "=" GAP, .after = GAP, .between = "," SPACE},
    .literals = {.python = true},
};
