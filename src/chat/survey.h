/* Finds out what a template understands by rendering sample chats, since its source can say the same in many ways. */
#pragma once

#include "chat/variables.h"

/* Renders a chat under the dialect so far. `*text` is for mem_free. */
typedef pl_status survey_renderer(const void *template, const json_t *chat, char **text);

/* Fills in `shows_system`, `shows_late_developer` and `calls`. `dialect` is the one that `render` goes by. A sample
 * that the template refuses is an answer; only a lack of memory is an error. */
pl_status survey_template(survey_renderer *render, const void *template, chat_dialect *dialect, pl_error *error);
