/* A model's chat templates, compiled. They need its files' metadata, and no weights. */
#pragma once

#include "chat/prompt.h"
#include "loader/source.h"

/* A template that does not compile fails the requests that need it, not the load. */
typedef struct {
    chat_template *compiled; /* or NULL, for the reason in `problem` */
    pl_error problem;
} template_slot;

/* Start from {0}. */
typedef struct {
    char *source; /* of `chat`; NULL when the model only continues text */
    template_slot chat, tool_chat;
    bool has_tool_chat;
} model_templates;

/* Call templates_free after a failure too. */
pl_status templates_load(const model_source *model, const pl_model_options *options, model_templates *out,
                         pl_error *error);
void templates_free(model_templates *templates);

const template_slot *templates_choose(const model_templates *templates, bool has_tools);

/* The name of the format in which tools are called, or NULL if no chat can be served. */
const char *templates_tool_format(const model_templates *templates);
