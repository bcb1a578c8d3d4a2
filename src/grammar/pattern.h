/* Compiles JSON Schema's "pattern" and "format" keywords to terms over code points. */
#pragma once

#include "grammar/term.h"

/* *out matches the strings that contain a match of an ECMAScript regular expression, read in Unicode mode. Returns
 * NULL, or else the reason why the expression cannot be enforced. */
const char *pattern_parse(term_pool *p, pl_string source, term *out);

typedef enum {
    FORMAT_ENFORCED,
    FORMAT_UNENFORCEABLE, /* the standard defines it, but it cannot be enforced */
    FORMAT_ANNOTATION,    /* any other name, which carries no rule */
} format_kind;

format_kind format_parse(term_pool *p, pl_string name, term *out);
