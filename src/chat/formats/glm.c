/* GLM 4.5 and later: a pair of tags for each key and each value. Other families took that over with their own tags. */
#include "chat/formats/pieces.h"

#define PAIRS(prefix, suffix)                                                                                          \
    {                                                                                                                  \
        .open = "<" prefix "arg_key" suffix ">",                                                                       \
        .named = "</" prefix "arg_key" suffix ">" LINE "<" prefix "arg_value" suffix ">",                              \
        .close = "</" prefix "arg_value" suffix ">", .after = LINE                                                     \
    }

/* Also Laguna, Ling and Spark. */
const reply_format format_glm = {
    .name = "glm",
    .calls =
        {.open = "<tool_call>", .lead = GAP, .named = LINE, .tail = "</tool_call>", .next = MARGIN "<tool_call>" GAP},
    .parameters = PAIRS("", ""),
    .literals = {.python = true},
};

const reply_format format_hunyuan = {
    .name = "hunyuan",
    .reasoning = {.open = "<think:opensource>", .close = "</think:opensource>"},
    .calls = {.open = "<tool_calls:opensource>",
              .lead = LINE "<tool_call:opensource>",
              .named = "<tool_sep:opensource>" LINE,
              .tail = "</tool_call:opensource>",
              .next = LINE "<tool_call:opensource>",
              .close = LINE "</tool_calls:opensource>"},
    .parameters = PAIRS("", ":opensource"),
    .literals = {.python = true},
};

/* The reasoning tags name the effort. */
#define K2_THINK(start) EITHER(start "ifm|think>", EITHER(start "ifm|think_fast>", start "ifm|think_faster>"))

const reply_format format_k2_horizon = {
    .name = "k2-horizon",
    .reasoning = {.open = K2_THINK("<"), .close = K2_THINK("</")},
    .calls = {.open = "<ifm|tool_calls>",
              .lead = LINE "<ifm|tool_call>",
              .named = LINE,
              .tail = "</ifm|tool_call>",
              .next = LINE "<ifm|tool_call>",
              .close = LINE "</ifm|tool_calls>"},
    .parameters = PAIRS("ifm|", ""),
    .literals = {.python = true},
};
