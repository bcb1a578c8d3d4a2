/* Keeps a template from acting on a reasoning marker that an assistant's message only mentions. Many drop all that
 * comes before </think>, and Harmony's refuse a channel's header. So a character is put into each such marker, and
 * taken out of the prompt again. Content that opens with reasoning is left to the template. */
#pragma once

#include "chat/variables.h"

/* Sets `*any` if there was such a marker. */
pl_status shield_markers(chat_variables *variables, const reasoning_markers *markers, bool *any, pl_error *error);

void shield_remove(jinja_output *prompt);
