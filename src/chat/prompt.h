/* Renders a chat's messages into a prompt. A chat_template never changes once it is created, so any number of threads
 * may render with it. */
#pragma once

#include <time.h>

#include "chat/shape.h"
#include "jinja/jinja.h"

typedef struct chat_template chat_template;

/* Everything is copied. */
typedef struct {
    pl_string source;           /* Jinja */
    pl_string bos, eos;         /* the tokens' texts; NULL data when the model has none */
    jinja_limits limits;        /* zeros take the defaults */
    const reply_format *format; /* NULL takes the one that the template reveals */
    uint64_t model_parameters;
} chat_template_options;

/* A template that does not compile is PL_ERR_FORMAT, with the line. */
pl_status chat_template_create(const chat_template_options *options, chat_template **out, pl_error *error);
void chat_template_destroy(chat_template *template);

const reply_format *chat_template_format(const chat_template *template);

/* Whether the template itself shows the tools. If it does not, it is of no use as a model's separate template for
 * tools, and it may not even accept the plain messages that would describe them. */
bool chat_template_is_for_tools(const chat_template *template);

typedef struct {
    char *text; /* followed by a NUL; holds BOS if the template writes it, so add none when encoding */
    size_t length;
    text_range *user_ranges; /* what came from the request, where no control token may match; sorted and disjoint */
    size_t user_range_count;
    reply_shape shape;
    buf begun;                /* the start of the answer, if the caller wrote it */
    size_t pictures_left_out; /* of tools' results */
} chat_prompt;

/* `request` has "messages" and perhaps "tools", "tool_choice", "parallel_tool_calls", "chat_template_kwargs",
 * "add_generation_prompt" and "continue_final_message", in OpenAI's form; other members are ignored and nothing in it
 * is changed. `now` is the template's clock: pass time(NULL). A bad request, a raise_exception and a passed limit are
 * PL_ERR_INVALID. On failure `*out` is zeroed. */
pl_status chat_prompt_render(const chat_template *template, const json_t *request, time_t now, chat_prompt *out,
                             pl_error *error);

/* Frees all that it holds; zero a member first to keep it. */
void chat_prompt_free(chat_prompt *prompt);
