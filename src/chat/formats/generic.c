/* The format that a model is taught in its prompt when its template knows no tools. */
#include "chat/formats/hermes.h"

const reply_format format_generic = {.name = "generic", .calls = HERMES_CALLS(GAP)};
