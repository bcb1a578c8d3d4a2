/* Apriel: a JSON list of calls between tags, and reasoning between two fixed phrases. */
#include "chat/formats/pieces.h"

const reply_format format_apriel = {
    .name = "apriel",
    .reasoning = {.open = "Here are my reasoning steps:", .close = "[BEGIN FINAL RESPONSE]"},
    .calls = JSON_LIST_CALLS("<tool_calls>", JSON_CALL_ID, GAP "</tool_calls>"),
};
