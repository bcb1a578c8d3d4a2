/* Hermes, Qwen2.5, Qwen3 and Granite 4: a JSON object between tags for each call. */
#include "chat/formats/hermes.h"

const reply_format format_json = {.name = "json", .calls = HERMES_CALLS(LINE)};
