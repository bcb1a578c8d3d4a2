/* Makes flags from the tables of options in src/options. */
#pragma once

#include "cli/flags.h"

/* A table of options, and how a group of flags reaches its fields. */
typedef struct {
    const option_spec *options;
    size_t count;
    size_t base; /* the offset of the options' struct in the group's settings */

    /* The flags that a row alone cannot give, such as one that adds to a list. It ends with {0}, and may be NULL. An
     * entry names its `.option`, and replaces the setter and the offset, and the largest value if it has one. */
    const flag *special;
} option_flags;

/* Writes the flag of each option whose row has this `under_limits`, then `others`, which may be NULL, and then {0}. */
void option_flags_list(const option_flags *from, bool under_limits, const flag *others, flag *out);

/* Stores a number, a switch or a text as the flag's option describes it. */
pl_status flag_option(const flag *f, const char *text, void *field, pl_error *error);
