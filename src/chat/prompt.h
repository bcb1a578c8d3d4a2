/* Messages to prompt. A chat_template never changes once created, so any number of threads may render with it. */
#pragma once

#include <time.h>

#include "base/json.h"
#include "jinja/jinja.h"

typedef struct chat_template chat_template;

/* Everything is copied. */
typedef struct {
    pl_string source;    /* Jinja */
    pl_string bos, eos;  /* the tokens' texts; NULL data when the model has none */
    jinja_limits limits; /* zeros take the defaults */
} chat_template_options;

/* A template that does not compile is PL_ERR_FORMAT, with the line. */
pl_status chat_template_create(const chat_template_options *options, chat_template **out, pl_error *error);
void chat_template_destroy(chat_template *template);

/* Whether replies may hold reasoning between <think> tags (see chat/reasoning.h). */
bool chat_template_uses_reasoning(const chat_template *template);

typedef struct {
    char *text; /* followed by a NUL; holds BOS if the template writes it, so add none when encoding */
    size_t length;
    text_range *user_ranges; /* what came from the request, where no control token may match; sorted and disjoint */
    size_t user_range_count;
    bool in_reasoning; /* the text ends inside an open reasoning block */
} chat_prompt;

/* `request` is {"messages", "tools"?, "chat_template_kwargs"?, "add_generation_prompt"?} in OpenAI's form; other
 * members are ignored and nothing in it is changed. `now` is the template's clock: pass time(NULL).
 * A bad request, a raise_exception and a passed limit are PL_ERR_INVALID. On failure `*out` is zeroed. */
pl_status chat_prompt_render(const chat_template *template, const json_t *request, time_t now, chat_prompt *out,
                             pl_error *error);

/* Frees the text and the ranges with mem_free; set one to NULL first to keep it. */
void chat_prompt_free(chat_prompt *prompt);
