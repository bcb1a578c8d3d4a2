/* Puts an option's value, range and default into words, for the help, the docs and JSON replies. Each call appends. */
#pragma once

#include "base/buf.h"
#include "options/option.h"

/* A number or a switch, as a JSON body would hold it. */
void option_write_value(const option_spec *option, double value, buf *out);

/* Such as "0 to 1" or "at most 256". Nothing if the field's type says it all. */
void option_write_range(const option_spec *option, buf *out);

/* Such as "16" or "the model's". Nothing for a text or a list that is absent by default. */
void option_write_default(const option_spec *option, buf *out);

/* Such as "; 1 is off", for each value with a meaning of its own. `no_limit` is how the reader writes PL_NO_LIMIT. */
void option_write_special_values(const option_spec *option, const char *no_limit, buf *out);
