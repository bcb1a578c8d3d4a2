/* Muse Glimmer: a reply is a row of messages, each to a recipient. That is the model itself for reasoning, the user for
 * the answer, and a tool for a call. */
#include "chat/formats/pieces.h"

/* The prompt holds the start of the first message. */
#define START "<|start|>assistant"
#define INVOKE LINE "<atem:invoke name=\""

/* A call names its tool twice, as the recipient and in the tag. The first counts, unless the model has left it out. */
const reply_format format_muse = {
    .name = "muse",
    .reasoning = {.open = MAYBE(START) SPACE "to=self<|message|>",
                  .close = "<|eom|>",
                  .answer_open = MAYBE(START) EITHER(SPACE "to=user", "") "<|message|>",
                  .answer_close = "<|eom|>"},
    .calls = {.open = "<atem:function_calls>",
              .lead = INVOKE,
              .named = MAYBE("<|message|><atem:function_calls>" INVOKE ID) "\">" LINE,
              .tail = "</atem:invoke>",
              .next = LINE EITHER("<atem:invoke name=\"", "</atem:function_calls><|eom|>" START " to="),
              .close = LINE "</atem:function_calls>",
              .bare = MAYBE(START " ") "to=",
              .bare_anywhere = true,
              .are_messages = true},
    .parameters = {.open = "<atem:parameter name=\"", .named = "\">", .close = "</atem:parameter>", .after = LINE},
};
