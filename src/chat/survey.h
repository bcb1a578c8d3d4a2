/* Finds out what a template understands by rendering sample chats. Reading its source would not do, because the same
 * behaviour can be written in many ways. */
#pragma once

#include "chat/dialect.h"

/* Fills in the dialect from `format` on. `chosen` overrides the format that the template reveals, and may be NULL. Only
 * a lack of memory is an error. */
pl_status survey_template(chat_dialect *dialect, pl_string source, const reply_format *chosen, pl_error *error);
