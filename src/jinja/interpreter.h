/* Renders a template by walking its tree. A scope is a dict whose head.link is the scope around it. */
#pragma once

#include "jinja/builtins.h"
#include "jinja/syntax.h"

typedef enum { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

/* Appends what a chain of statements prints. */
flow interpret_block(vm *m, const node *statements, dict *scope, str *out);

/* The result stays alive until the current statement ends. */
value interpret_expression(vm *m, const node *n, dict *scope);

/* A NODE_CALL, with the macro of a call block as `caller` unless that is NULL. */
value interpret_call(vm *m, const node *n, dict *scope, const node *caller);

/* A chain of filters whose innermost has no input of its own; NULL gives `input`. */
value interpret_filters(vm *m, const node *n, dict *scope, value input);

dict *scope_create(vm *m, dict *outer);
void scope_assign(vm *m, dict *scope, const node *target, value v);

value macro_create(vm *m, const node *n, dict *scope);
value macro_call(vm *m, const closure *macro, arguments args);

typedef struct loop loop;

/* Runs a NODE_FOR over `sequence`; `depth` counts a recursive loop's calls. */
flow loop_run(vm *m, const node *n, dict *scope, value sequence, int64_t depth, str *out);
value loop_recurse(vm *m, const loop *l, arguments args);

/* KIND_ABSENT when there is none of that name. */
value loop_attribute(vm *m, loop *l, value name);
