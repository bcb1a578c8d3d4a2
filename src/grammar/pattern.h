/* The "pattern" and "format" keywords as terms over code points. */
#pragma once

#include "grammar/term.h"

/* The strings in which an ECMAScript expression, read in Unicode mode, matches somewhere. Returns why it cannot be
 * enforced, or NULL. */
const char *pattern_parse(term_pool *p, pl_string source, term *out);

typedef enum {
    FORMAT_ENFORCED,
    FORMAT_UNENFORCEABLE, /* the standard defines it */
    FORMAT_ANNOTATION,    /* any other name, which carries no rule */
} format_kind;

format_kind format_parse(term_pool *p, pl_string name, term *out);
