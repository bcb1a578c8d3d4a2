/* Moonshot's Kimi. */
#include "chat/formats/pieces.h"

#define CALL_BEGIN "<|tool_call_begin|>" GAP EITHER("functions.", "")

/* K2 names the tool only in the call's id, so it must see past ids in the same form. It sometimes leaves out the
 * tags of the section. */
const reply_format format_kimi = {
    .name = "kimi",
    .calls = {.open = "<|tool_calls_section_begin|>",
              .lead = GAP CALL_BEGIN,
              .named = ":" ID GAP "<|tool_call_argument_begin|>" GAP,
              .tail = GAP "<|tool_call_end|>",
              .next = MAYBE(MARGIN) CALL_BEGIN,
              .close = EITHER(GAP "<|tool_calls_section_end|>", ""),
              .bare = CALL_BEGIN,
              .bare_anywhere = true},
    .ids = IDS_NAME_AND_NUMBER,
    .clue = "<|tool_calls_section_begin|>",
};

/* K3 has tokens for the brackets of its tags. */
#define OPEN(tag) "<|open|>" tag "<|sep|>"
#define CLOSE(tag) "<|close|>" tag "<|sep|>"
#define CALL GAP "<|open|>call tool=\""

const reply_format format_kimi_k3 = {
    .name = "kimi-k3",
    .reasoning = {.open = OPEN("think"),
                  .close = CLOSE("think"),
                  .answer_open = OPEN("response"),
                  .answer_close = CLOSE("response") MAYBE(CLOSE("message"))},
    .calls = {.open = OPEN("tools"),
              .lead = CALL,
              .named = "\" index=\"" ID "\"<|sep|>" GAP,
              .tail = CLOSE("call"),
              .next = CALL,
              .close = GAP CLOSE("tools") MAYBE(CLOSE("message"))},
    .parameters = {.open = "<|open|>argument key=\"",
                   .named = "\" type=\"" EITHER("object", ID) "\"<|sep|>",
                   .named_text = "\" type=\"string\"<|sep|>",
                   .close = CLOSE("argument"),
                   .after = GAP},
};
