/* Keeps a template from acting on a reasoning marker that an assistant's message only mentions. Many templates drop
 * everything before </think>, and Harmony's refuse a channel's header. So a special character is put inside each such
 * marker, and removed from the prompt afterwards. Content that really opens with reasoning is left to the template. */
#pragma once

#include "chat/variables.h"

/* Sets `*any` if there was such a marker. */
pl_status shield_markers(chat_variables *variables, const reasoning_markers *markers, bool *any, pl_error *error);

void shield_remove(jinja_output *prompt);
