/* Applies mends (dialect.h) to a conversation before it is rendered. They change what the template cannot take into
 * something that it can, and never drop any text. */
#pragma once

#include "chat/variables.h"

/* `*out` is a mended copy. Call chat_variables_free on it either way. */
pl_status mend_conversation(const chat_variables *given, const reply_format *format, mend_set mends,
                            chat_variables *out, pl_error *error);
