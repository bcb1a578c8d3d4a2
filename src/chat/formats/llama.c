/* Llama 3.1 to 3.3: the whole reply is one call, as a JSON object with no tags around it. */
#include "chat/formats/pieces.h"

#define LEAD "{" GAP MAYBE(JSON_KEY("type") "\"function\"" JSON_COMMA) JSON_KEY("name") "\""

const reply_format format_llama = {
    .name = "llama",
    .calls = {.open = "<|python_tag|>",
              .lead = GAP LEAD,
              .named = EITHER(JSON_NAMED("parameters"), JSON_NAMED("arguments")),
              .tail = JSON_TAIL,
              .bare = LEAD,
              .bare_is_usual = true},
};
