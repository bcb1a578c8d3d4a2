/* Seed-OSS: like the XML format, with its own tags and each value on the line of its name. */
#include "chat/formats/pieces.h"

const reply_format format_seed = {
    .name = "seed",
    .reasoning = {.open = "<seed:think>", .close = "</seed:think>"},
    .calls = {.open = "<seed:tool_call>",
              .lead = LINE "<function=",
              .named = ">" LINE,
              .tail = "</function>",
              .next = EITHER(LINE "</seed:tool_call>" MARGIN "<seed:tool_call>", "") LINE "<function=",
              .close = LINE "</seed:tool_call>"},
    .parameters = {.open = "<parameter=", .named = ">", .close = "</parameter>", .after = LINE},
    .literals = {.python = true},
};
