/* Mistral, Devstral, Magistral and Ministral. Their templates refuse an id that is not nine letters or digits. */
#include "chat/formats/pieces.h"

#define THINKING                                                                                                       \
    { .open = "[THINK]", .close = "[/THINK]" }

const reply_format format_mistral = {
    .name = "mistral",
    .reasoning = THINKING,
    .calls = {.open = "[TOOL_CALLS]",
              .named = MAYBE("[CALL_ID]" ID) "[ARGS]" GAP,
              .next = MAYBE(MARGIN) "[TOOL_CALLS]"},
    .ids = IDS_NINE_CHARACTERS,
};

/* Mistral Nemo and the others from before the [ARGS] token. */
const reply_format format_mistral_nemo = {
    .name = "mistral-nemo",
    .reasoning = THINKING,
    .calls = JSON_LIST_CALLS("[TOOL_CALLS]", JSON_CALL_ID, ""),
    .ids = IDS_NINE_CHARACTERS,
};
