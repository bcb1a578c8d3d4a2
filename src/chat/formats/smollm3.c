/* SmolLM3: Hermes's calls. Its template lists the tools, but leaves past calls to the content of their message. */
#include "chat/formats/hermes.h"

const reply_format format_smollm3 = {.name = "smollm3", .calls = HERMES_CALLS(LINE), .clue = "Reasoning Mode: "};
