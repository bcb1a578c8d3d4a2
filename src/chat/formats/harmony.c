/* Harmony, for gpt-oss: a reply is a row of messages, each on a channel. A call is a message to a function, and the
 * token that ends it also ends the reply. */
#include "chat/formats/pieces.h"

/* The prompt holds the start of the first message. */
#define START "<|start|>assistant"
#define CHANNEL(name) MAYBE(START) "<|channel|>" name
#define CALL_CHANNEL EITHER("commentary", "analysis")
#define JSON_TYPE SPACE MAYBE("<|constrain|>" GAP) "json"

/* The recipient comes before the channel in the template, and after it in most replies. */
const reply_format format_harmony = {
    .name = "harmony",
    .reasoning = {.open = CHANNEL("analysis") "<|message|>",
                  .close = "<|end|>",
                  .answer_open = CHANNEL(EITHER("final", "commentary")) MAYBE(JSON_TYPE) "<|message|>",
                  .answer_close = "<|end|>"},
    .calls = {.open = EITHER(CHANNEL(CALL_CHANNEL), START) " to=",
              .lead = "functions.",
              .named = MAYBE(GAP "<|channel|>" CALL_CHANNEL) EITHER(JSON_TYPE, GAP) "<|message|>" GAP,
              .bare = "to=functions."},
    .efforts = {"low", "medium", "high"},
};
