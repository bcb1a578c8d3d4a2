/* A Jinja engine, set up as transformers sets it up for chat templates. It also records which bytes of the output came
 * from the variables, so that a user's text cannot become a control token. Templates are untrusted. A compiled template
 * never changes, so any number of threads may render it at once. */
#pragma once

#include <time.h>

#include "base/json.h"
#include "jinja/limits.h"
#include "tokenizer/tokenizer.h"

typedef struct jinja_template jinja_template;

/* Keeps no pointer into `source`. Bad syntax is PL_ERR_FORMAT, with the line. */
pl_status jinja_compile(const char *source, size_t length, jinja_template **out, pl_error *error);
void jinja_destroy(jinja_template *template);

typedef struct {
    const json_t *variables; /* an object; every string in it, keys included, is the user's text */
    const json_t *trusted;   /* the exceptions: an array of the very string nodes that are not; may be NULL */
    time_t now;              /* strftime_now shows its day in UTC, unless the variable `today` names another */
    jinja_limits limits;

    /* For a text that is only partly the user's. An array that starts with this very node is one string, joined from
     * its other items: a string is the user's text, and a string inside an array is not. May be NULL. */
    const json_t *join_mark;
} jinja_input;

/* Both arrays are for mem_free. */
typedef struct {
    char *text; /* UTF-8, followed by a NUL */
    size_t length;
    text_range *user_ranges; /* rising; they neither overlap nor touch */
    size_t user_range_count;
} jinja_output;

/* An error in the template, a raise_exception and a passed limit are PL_ERR_INVALID. On failure `*out` is zeroed. */
pl_status jinja_render(const jinja_template *template, const jinja_input *input, jinja_output *out, pl_error *error);
void jinja_output_free(jinja_output *output);
