/* Messages to prompt. A chat_template never changes once created, so any number of threads may render with it. */
#pragma once

#include <time.h>

#include "chat/tools.h"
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

call_form chat_template_call_form(const chat_template *template);

/* Where the prompt leaves reasoning between <think> tags (see chat/reasoning.h). */
typedef enum { THINKING_NEVER, THINKING_POSSIBLE, THINKING_OPEN, THINKING_CLOSED } thinking_state;

/* What the reply to a prompt may hold. All zeros is plain text. A copy needs a json_incref of `tools.callable`. */
typedef struct {
    thinking_state thinking;
    bool thinking_off; /* enable_thinking is false, which not every template heeds */
    call_style calls;
    tool_offer tools;
} reply_shape;

typedef struct {
    char *text; /* followed by a NUL; holds BOS if the template writes it, so add none when encoding */
    size_t length;
    text_range *user_ranges; /* what came from the request, where no control token may match; sorted and disjoint */
    size_t user_range_count;
    reply_shape shape;
} chat_prompt;

/* `request` has "messages" and perhaps "tools", "tool_choice", "parallel_tool_calls", "chat_template_kwargs" and
 * "add_generation_prompt", in OpenAI's form; other members are ignored and nothing in it is changed. `now` is the
 * template's clock: pass time(NULL).
 * A bad request, a raise_exception and a passed limit are PL_ERR_INVALID. On failure `*out` is zeroed. */
pl_status chat_prompt_render(const chat_template *template, const json_t *request, time_t now, chat_prompt *out,
                             pl_error *error);

/* Frees the text, the ranges and the shape's tools; set one to NULL first to keep it. */
void chat_prompt_free(chat_prompt *prompt);
