/* The one step before the template: it changes what a template cannot take into what it can, and drops no text. */
#pragma once

#include "chat/variables.h"

/* `*out` is a mended copy. Call chat_variables_free on it either way. */
pl_status mend_conversation(const chat_variables *given, const reply_format *format, mend_set mends,
                            chat_variables *out, pl_error *error);
