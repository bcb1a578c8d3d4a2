/* The date that a template sees. No time zone, locale or time of day enters it, so none of them changes a prompt. */
#pragma once

#include "jinja/builtins.h"

/* strftime_now: formats the midnight that starts the day in UTC, or that of the variable `today` if it was given. */
value date_format_today(vm *m, const call *c);
