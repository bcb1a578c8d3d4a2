/* What the tables of options say about one option. request.def, engine.def and server.def are the tables.
 *
 * An option is a field of a struct of settings. Its row gives the field's range, default, help and names, and the
 * library, the command, the server, the loader and the docs all take these from the row. */
#pragma once

#include "base/error.h"

typedef enum {
    OPTION_BOOL,
    OPTION_FLOAT,
    OPTION_DOUBLE,
    OPTION_INT32,
    OPTION_UINT32,
    OPTION_UINT64,
    OPTION_TEXT,
    OPTION_LIST, /* a pointer, with its count in the next field */
} option_type;

/* An API that has a name of its own for an option. */
typedef enum { API_OPENAI, API_RESPONSES, API_ANTHROPIC, API_LLAMA, API_OLLAMA, API_OTHER } option_api;

typedef struct {
    option_api api;
    const char *name;
} option_alias;

enum { OPTION_MAX_ALIASES = 6 };

typedef struct {
    /* The field. These come from the struct's declaration and from the macro that opens the row. */
    const char *name;
    option_type type;
    size_t offset;
    bool of_request; /* it is in pl_request_options */
    bool from_model; /* its default is the model's, so it may hold PL_MODEL_DEFAULT */

    /* Its values. */
    double min, max;       /* a max of 0 is the type's own. For a list, max is the most items */
    size_t max_item_bytes; /* in a list of strings */
    const char *choices;   /* the words that a text may be, as in "on|off" */
    bool has_off;          /* whether some value makes the option do nothing */
    double off;            /* that value */
    bool is_limit;         /* PL_NO_LIMIT is allowed, and flags and JSON write it as -1 */
    bool minus_one_is_off; /* flags and JSON may write `off` as -1 */
    bool small_is_default; /* in JSON, a number from 0 to below `min` asks for the default */
    bool large_is_off;     /* in JSON, a number above `max` stands for `off` */
    bool has_automatic;    /* a flag may ask for the default with -1 or auto */

    /* Its default. A request's is in PL_REQUEST_OPTIONS_INIT, unless the model gives it. */
    double fallback;          /* the default number; for a request, what stands if the model suggests nothing */
    const char *default_text; /* the default word, or a description of a default that is not a fixed number */

    /* Its flag. */
    const char *flags;      /* separated by spaces; NULL if it has none. A switch named --no-... turns the field off */
    const char *value_name; /* in the help, if N, X or the choices would not do */
    bool under_limits;      /* only `serve` has the flag, and its help lists it under Limits */

    /* Its fields in a request's body: its own name, and then the aliases. */
    bool on_every_route; /* every route that generates takes all of them */
    option_alias aliases[OPTION_MAX_ALIASES];

    /* Where a model suggests a value. */
    const char *generation_key; /* in generation_config.json */
    const char *gguf_key;

    /* Its part in sampling. */
    const char *sampler;     /* llama.cpp's name for the step that it turns on */
    bool on_device;          /* a device that picks tokens applies it. Otherwise the host picks while it is on */
    bool may_drop_likeliest; /* it is a filter that can change the reply even at temperature 0 */

    /* Words for people. None ends with a full stop. */
    const char *help;
    const char *flag_help, *json_help; /* in place of `help`, where the value is written in another way */
    const char *details;               /* Markdown that the docs add to the help */
    const char *label;                 /* on the chat page, which offers the options that have one */
} option_spec;

/* The start of the row for a field of `structure`. */
#define OPTION_FIELD(structure, field)                                                                                 \
    .name = #field, .offset = offsetof(structure, field),                                                              \
    .type = _Generic(((structure *)0)->field, bool: OPTION_BOOL, float: OPTION_FLOAT, double: OPTION_DOUBLE, int32_t: OPTION_INT32,           \
                     uint32_t: OPTION_UINT32, uint64_t: OPTION_UINT64, const char *: OPTION_TEXT,                      \
                     const pl_string *: OPTION_LIST, const pl_token *: OPTION_LIST,                                    \
                     const pl_logit_bias *: OPTION_LIST)

static inline bool option_is_number(const option_spec *option) {
    return option->type != OPTION_BOOL && option->type != OPTION_TEXT && option->type != OPTION_LIST;
}

/* Whether it is a number that need not be whole. */
static inline bool option_is_real(const option_spec *option) {
    return option->type == OPTION_FLOAT || option->type == OPTION_DOUBLE;
}

/* The value of a number or a switch in `options`, the struct that the option belongs to. */
double option_get(const option_spec *option, const void *options);

/* The value must fit the field's type. */
void option_set(const option_spec *option, void *options, double value);

/* The largest number allowed. */
double option_max(const option_spec *option);

/* PL_ERR_INVALID, naming the option, unless the number is in its range or the text is one of its choices. */
pl_status option_check(const option_spec *option, double value, pl_error *error);
pl_status option_check_choice(const option_spec *option, const char *text, pl_error *error);

/* Flags and JSON follow other servers, where -1 can mean "no limit" or "off". These convert to and from that form. */
bool option_takes_minus_one(const option_spec *option);
double option_from_written(const option_spec *option, double written);
double option_to_written(const option_spec *option, double value);

/* The option's own name for index 0, then its aliases, then NULL. */
const char *option_json_name(const option_spec *option, size_t index);

/* The option's first alias in that API, or else its own name. */
const char *option_name_in(const option_spec *option, option_api api);
