/* Table-driven flags. A table describes the fields of a settings struct; a command lists its tables with the structs
 * that they fill. Parsing writes only the fields whose flags are present, and the last value wins, so set the defaults
 * first, and parse several vectors in rising order of priority. Parsed text points into the vector.
 *
 *     static const flag flags[] = {
 *         {"-o --output", "FILE", flag_text, offsetof(settings, output), .help = "Where to write"},
 *         {"--port", "N", flag_u32, offsetof(settings, port), .max = 65535, .help = "Default 8080"},
 *         {0},
 *     };
 */
#pragma once

#include <stddef.h>

#include "base/buf.h"
#include "options/option.h"

typedef struct flag flag;

/* Stores `text` (NULL for a flag that takes no value) in `field`. An error says what is wrong; the parser adds the
 * flag's name. */
typedef pl_status (*flag_setter)(const flag *f, const char *text, void *field, pl_error *error);

struct flag {
    const char *names; /* separated by spaces */
    const char *value; /* the value's name in the help, or NULL if the flag takes none */
    flag_setter set;
    size_t offset;    /* of the field in the group's struct */
    const char *help; /* NULL hides the flag */
    double min, max;  /* for numbers; max 0 means the type's own */

    const option_spec *option; /* the row that the flag was made from, if any: see option_flags.h */
};

/* Text that may be given many times. Start from {0}. */
typedef struct {
    const char **items;
    size_t count, capacity;
} flag_list;

void flag_list_free(flag_list *list);

/* The setters, and the type of field that each one fills. */
pl_status flag_on(const flag *f, const char *text, void *field, pl_error *error);        /* bool */
pl_status flag_off(const flag *f, const char *text, void *field, pl_error *error);       /* bool */
pl_status flag_text(const flag *f, const char *text, void *field, pl_error *error);      /* const char * */
pl_status flag_text_once(const flag *f, const char *text, void *field, pl_error *error); /* the same, but not twice */
pl_status flag_choice(const flag *f, const char *text, void *field,
                      pl_error *error); /* const char *; `value` is "a|b" */
pl_status flag_append(const flag *f, const char *text, void *field, pl_error *error); /* flag_list */
pl_status flag_u32(const flag *f, const char *text, void *field, pl_error *error);    /* uint32_t */
pl_status flag_i32(const flag *f, const char *text, void *field, pl_error *error);    /* int32_t */
pl_status flag_u64(const flag *f, const char *text, void *field, pl_error *error);    /* uint64_t */
pl_status flag_float(const flag *f, const char *text, void *field, pl_error *error);  /* float */
pl_status flag_double(const flag *f, const char *text, void *field, pl_error *error); /* double */

/* Accepted for compatibility, and named in flag_result.ignored. A `value` such as "[on|off]" is optional. */
pl_status flag_ignored(const flag *f, const char *text, void *field, pl_error *error);

/* Fails with PL_ERR_UNSUPPORTED: a feature that this release does not have. */
pl_status flag_refused(const flag *f, const char *text, void *field, pl_error *error);

bool flag_has_name(const flag *f, const char *name, size_t length);

typedef struct {
    const char *title; /* in the help; NULL continues the group before */
    const flag *flags; /* ends with {0} */
    void *settings;
} flag_group;

typedef struct {
    const char *usage;        /* such as "run [-m MODEL] [PROMPT]" */
    const char *about;        /* a paragraph for the help */
    const flag_group *groups; /* ends with {0}; where two have the same name, the first has it */
    flag_list *operands;      /* receives the arguments that are not flags; NULL if there may be none */
} flag_syntax;

/* Start from {0}; buf_free `ignored`. */
typedef struct {
    bool help;   /* -h or --help was met, and parsing stopped there */
    buf ignored; /* names, separated by ", " */
} flag_result;

/* `argv` holds the arguments alone, with no program or command name. Takes "--flag value" and "--flag=value"; all that
 * follows "--" is an operand. Prints nothing. */
pl_status flags_parse(const flag_syntax *syntax, int argc, char *const *argv, flag_result *result, pl_error *error);

void flags_write_help(const flag_syntax *syntax, buf *out);

/* Finds what a mistyped word was meant to be. Set `word`, offer candidates, then read `best`. */
typedef struct {
    const char *word;
    char best[48]; /* empty if none is near */
    size_t distance;
} flag_guess;

void flag_guess_offer(flag_guess *guess, const char *candidate, size_t length);
