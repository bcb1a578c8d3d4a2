/* Makes flags from the tables of options in src/options. */
#pragma once

#include "cli/flags.h"

/* The flag of an option whose struct lies `base` bytes into the group's settings.
 *
 * `special` lists the flags that the row alone cannot give, such as one that adds to a list. Each has `.option` and
 * `.set`. An entry for this option replaces the setter and the offset, and the largest value if it has one. */
flag option_flag(const option_spec *option, size_t base, const flag *special);

/* Stores a number, a switch or a text as the flag's option describes it. */
pl_status flag_option(const flag *f, const char *text, void *field, pl_error *error);
