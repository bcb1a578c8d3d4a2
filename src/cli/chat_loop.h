/* The interactive chat of `paceline run`. */
#pragma once

#include "cli/conversation.h"

/* Chats on the terminal until the user leaves. `name` is the model's, for the greeting. */
pl_status chat_loop_run(conversation *c, const char *name, pl_error *error);
