/* The tables of Jinja's filters, tests, methods and global functions, and how one is called. */
#pragma once

#include "jinja/value.h"

/* Either may be NULL when there are none. */
typedef struct {
    list *positional;
    dict *named;
} arguments;

enum { MOST_PARAMETERS = 4 };

typedef struct {
    value self;                 /* a filter's or test's input, or a method's object */
    value arg[MOST_PARAMETERS]; /* by parameter; KIND_ABSENT when not passed */
    list *rest;                 /* with "*": the other positional arguments; never NULL then */
    dict *named;                /* with "*": the named arguments, or NULL */
    int variant;
} call;

typedef struct builtin {
    const char *name;
    value (*run)(vm *m, const call *c);
    const char *parameters; /* such as "old new count?"; a last "*" takes all other arguments */
    int variant;            /* tells apart the names that share a function */
} builtin;

/* A macro with its scope in head.link, or a builtin with its `self` in head.items. */
typedef struct closure {
    object head;
    const struct node *macro;
    const builtin *builtin;
} closure;

/* NULL when there is none of that name. */
const builtin *builtin_filter(span name);
const builtin *builtin_test(span name);
const builtin *builtin_global(span name);
const builtin *builtin_method(value self, span name);

value builtin_bind(vm *m, const builtin *b, value self);
value builtin_call(vm *m, const builtin *b, value self, arguments args);

/* Each ends with an empty entry. */
extern const builtin jinja_string_methods[], jinja_dict_methods[], jinja_list_methods[], jinja_cycler_methods[],
    jinja_loop_methods[], jinja_scalar_filters[], jinja_sequence_filters[], jinja_tests[], jinja_globals[];

/* Calls the string method `name` on str(c->self) with the same arguments. */
value builtin_as_string_method(vm *m, const char *name, const call *c);

/* A namespace takes no name that starts with an underscore. */
void namespace_set(vm *m, dict *space, value name, value v);
