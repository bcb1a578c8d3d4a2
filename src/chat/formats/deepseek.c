/* DeepSeek, which changed its calls with V3.1 and again with V3.2. */
#include "chat/formats/pieces.h"

#define CALLS_BEGIN "<｜tool▁calls▁begin｜>"
#define CALL_BEGIN "<｜tool▁call▁begin｜>"
#define SEPARATOR "<｜tool▁sep｜>"
#define CALL_END "<｜tool▁call▁end｜>"
#define CALLS_END "<｜tool▁calls▁end｜>"

/* V3 and R1. Some of their templates write a call only if its message has a content of None. */
const reply_format format_deepseek_v3 = {
    .name = "deepseek-v3",
    .calls = {.open = CALLS_BEGIN,
              .lead = GAP CALL_BEGIN "function" SEPARATOR,
              .named = LINE "```json" LINE,
              .tail = LINE "```" GAP CALL_END,
              .next = LINE CALL_BEGIN "function" SEPARATOR,
              .close = GAP CALLS_END},
    .clue = CALLS_BEGIN,
};

const reply_format format_deepseek_v3_1 = {
    .name = "deepseek-v3.1",
    .calls = {.open = CALLS_BEGIN,
              .lead = GAP CALL_BEGIN,
              .named = SEPARATOR GAP,
              .tail = GAP CALL_END,
              .next = GAP CALL_BEGIN,
              .close = GAP CALLS_END},
};

/* V3.2 calls the section function_calls and V4 tool_calls. V4.1 calls it calls, and puts a space before each name. */
#define DSML(name) "｜DSML｜" MAYBE(" ") name
#define SECTION DSML(EITHER("tool_", MAYBE("function_")) "calls>")
#define INVOKE LINE "<" DSML("invoke name=\"")

const reply_format format_deepseek_dsml = {
    .name = "deepseek-dsml",
    .calls = {.open = "<" SECTION,
              .lead = INVOKE,
              .named = "\">" LINE,
              .tail = "</" DSML("invoke>"),
              .next = INVOKE,
              .close = LINE "</" SECTION},
    .parameters = {.open = "<" DSML("parameter name=\""),
                   .named = "\" string=\"false\">",
                   .named_text = "\" string=\"true\">",
                   .close = "</｜DSML｜",
                   .after = MAYBE(" ") "parameter>" LINE},
    .literals = {.python = true},
};
