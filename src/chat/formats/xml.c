/* Qwen3-Coder, Qwen3.5 and later, Nemotron 3 and Step 3.5: a tag for the function and one for each parameter. */
#include "chat/formats/pieces.h"

#define END EITHER(LINE "</tool_call>", "")

/* Qwen3-Coder often leaves out the opening tag. */
const reply_format format_xml = {
    .name = "xml",
    .calls = {.open = "<tool_call>",
              .lead = LINE "<function=",
              .named = ">" LINE,
              .tail = "</function>",
              .next = END MARGIN EITHER("<tool_call>" LINE, "") "<function=",
              .close = END,
              .bare = "<function=",
              .bare_anywhere = true},
    .parameters = {.open = "<parameter=", .named = ">\n", .close = "\n</parameter>", .after = LINE},
    .literals = {.python = true},
};
