/* Says in plain messages what a template has no words for: tools, calls and results in the generic form, and a
 * developer's instructions in the middle of a chat. */
#pragma once

#include "chat/variables.h"

/* `variables` were made from `request`. */
pl_status plain_turns_rewrite(const json_t *request, const chat_dialect *dialect, chat_variables *variables,
                              pl_error *error);
