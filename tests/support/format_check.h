/* Holds a reply format to examples: its grammar, its reader at every cut, and its writer. */
#pragma once

#include "chat/shape.h"
#include "grammar/grammar.h"

/* The outcome is "reasoning|text", and then "|name arguments" for each call. NULL says that the grammar refuses the
 * reply.
 *
 * Two tools are offered. `fg` has no parameters. `f` has `n`, an integer of at most 9, which is required; `s`, a
 * string; `b`, a boolean; `m`, a string or null; and `o`, any object. */
typedef struct {
    const char *reply, *outcome;
} format_example;

/* Both lists end with a zeroed item. */
typedef struct {
    const char *format;
    const char *controls[16]; /* each example is checked with these as text, and as control tokens */
    format_example examples[32];
} format_test;

/* The result is for main to return. */
int format_check(const format_test *tests, size_t count);

/* Fails unless the reply has that outcome however it is cut into events. `finish` is how it ends. */
void assert_read_as(const reply_shape *shape, grammar *g, const char *reply, pl_finish finish, const char *outcome);
