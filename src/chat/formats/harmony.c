/* Harmony, for gpt-oss: a reply is a row of messages, each on a channel. A call is a message to a function, and the
 * token that ends it also ends the reply. */
#include "chat/formats/pieces.h"

/* The prompt holds the start of the first message. */
#define START "<|start|>assistant"
#define CHANNEL(name) MAYBE(START) "<|channel|>" name
#define CALL_CHANNEL EITHER("commentary", "analysis")
#define TYPE SPACE MAYBE("<|constrain|>" GAP) EITHER("json", ID)

/* gpt-oss-20b sometimes names the commentary channel before the one that it means. */
#define STRAY MAYBE("commentary" MAYBE(" to=assistant") "<|channel|>")

/* The recipient comes before the channel in the template, and after it in most replies. */
const reply_format format_harmony = {
    .name = "harmony",
    .reasoning = {.open = CHANNEL(STRAY "analysis") "<|message|>",
                  .close = "<|end|>",
                  .answer_open = CHANNEL(STRAY EITHER("final", "commentary")) MAYBE(TYPE) "<|message|>",
                  .answer_close = "<|end|>"},
    .calls = {.open = EITHER(CHANNEL(CALL_CHANNEL), START) " to=functions.",
              .named = MAYBE(GAP "<|channel|>" CALL_CHANNEL) EITHER(TYPE, GAP) "<|message|>" GAP,
              .bare = "to=functions."},
    .efforts = {"low", "medium", "high"},
};
