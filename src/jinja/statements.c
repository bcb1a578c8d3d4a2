/* Runs the statements of a template's tree, and calls macros. */
#include "jinja/interpreter.h"
#include "jinja/print.h"

dict *scope_create(vm *m, dict *outer) {
    dict *scope = dict_create(m);
    scope->head.link = &outer->head;
    return scope;
}

static void unpack(vm *m, dict *scope, const node *targets, const list *items) {
    size_t wanted = 0;
    for (const node *target = targets; target; target = target->next) wanted++;
    if (wanted != items->count) vm_fail(m, "cannot unpack %zu values into %zu names", items->count, wanted);
    for (size_t i = 0; targets; targets = targets->next) scope_assign(m, scope, targets, items->items[i++]);
}

void scope_assign(vm *m, dict *scope, const node *target, value v) {
    vm_enter(m);
    if (target->kind == NODE_NAME) {
        dict_set(m, scope, target->constant, v);
    } else if (target->kind == NODE_TUPLE) {
        unpack(m, scope, target->items, value_items(m, v));
    } else {
        value space = interpret_expression(m, target->left, scope);
        if (space.kind != KIND_NAMESPACE) value_reject(m, space, "a namespace to assign to");
        namespace_set(m, space.dict, target->constant, v);
    }
    vm_leave(m);
}

value macro_create(vm *m, const node *n, dict *scope) {
    closure *macro = vm_allocate(m, sizeof *macro);
    macro->macro = n;
    macro->head.link = &scope->head;
    return value_of(KIND_MACRO, macro);
}

static _Noreturn void reject_arguments(vm *m, const node *macro, const char *problem) {
    vm_fail(m, "the macro '%.*s' was given %s", SPAN_ARGS(macro->constant.string->text), problem);
}

static void define(vm *m, dict *scope, const char *name, value v) {
    dict_set(m, scope, str_view(m, NULL, span_of(name)), v);
}

/* Binds every parameter, to KIND_ABSENT if it is not passed, and returns how many there are. */
static size_t bind_parameters(vm *m, const node *macro, dict *scope, arguments args) {
    size_t given = args.positional ? args.positional->count : 0, count = 0;
    for (const node *parameter = macro->items; parameter; parameter = parameter->next, count++) {
        value named = dict_get(m, args.named, parameter->constant);
        if (count < given && named.kind != KIND_ABSENT) reject_arguments(m, macro, "an argument twice");
        dict_set(m, scope, parameter->constant, count < given ? args.positional->items[count] : named);
    }
    return count;
}

/* Binds caller, kwargs and varargs. The scope holds the parameters alone so far. */
static void bind_extras(vm *m, const node *macro, dict *scope, arguments args, size_t parameters) {
    value caller = value_undefined(VALUE_NONE);
    dict *kwargs = macro->flags & NODE_USES_KWARGS ? dict_create(m) : NULL;
    for (size_t i = 0; i < dict_size(args.named); i++) {
        value name = dict_key_at(args.named, i);
        if (dict_get(m, scope, name).kind != KIND_ABSENT) continue;
        if ((macro->flags & NODE_USES_CALLER) && span_is(name.string->text, "caller"))
            caller = dict_value_at(args.named, i);
        else if (kwargs)
            dict_set(m, kwargs, name, dict_value_at(args.named, i));
        else
            reject_arguments(m, macro, "a named argument that it does not take");
    }
    if (macro->flags & NODE_USES_CALLER) define(m, scope, "caller", caller);
    if (kwargs) define(m, scope, "kwargs", value_of(KIND_DICT, kwargs));
    bool surplus = args.positional && args.positional->count > parameters;
    if (macro->flags & NODE_USES_VARARGS) {
        list *varargs = list_create(m);
        if (surplus) list_extend(m, varargs, args.positional, parameters, args.positional->count);
        define(m, scope, "varargs", value_of(KIND_TUPLE, varargs));
    } else if (surplus) {
        reject_arguments(m, macro, "too many arguments");
    }
}

value macro_call(vm *m, const closure *macro, arguments args) {
    const node *n = macro->macro;
    dict *scope = scope_create(m, (dict *)macro->head.link);
    bind_extras(m, n, scope, args, bind_parameters(m, n, scope, args));
    for (const node *parameter = n->items; parameter; parameter = parameter->next) {
        value name = parameter->constant;
        if (dict_get(m, scope, name).kind != KIND_ABSENT) continue;
        dict_set(m, scope, name, value_undefined(name));
        if (parameter->right) dict_set(m, scope, name, interpret_expression(m, parameter->right, scope));
    }
    str *out = str_create(m);
    interpret_block(m, n->body, scope, out);
    return str_value(out);
}

static flow run_if(vm *m, const node *n, dict *scope, str *out) {
    /* An elif chain is walked, not recursed into, so that its length does not count as depth. */
    while (!value_truth(interpret_expression(m, n->condition, scope))) {
        n = n->otherwise;
        if (!n || n->kind != NODE_IF || n->next) return interpret_block(m, n, scope, out);
    }
    return interpret_block(m, n->body, scope, out);
}

static flow run_capture(vm *m, const node *n, dict *scope, str *out) {
    str *text = str_create(m);
    dict *inner = scope_create(m, scope);
    flow next = interpret_block(m, n->body, inner, text);
    if (next != FLOW_ON) return next;
    value result = interpret_filters(m, n->right, inner, str_value(text));
    if (n->left)
        scope_assign(m, scope, n->left, result);
    else
        str_append(m, out, value_need_string(m, result));
    return FLOW_ON;
}

static flow run_scope(vm *m, const node *n, dict *scope, str *out) {
    dict *inner = scope_create(m, scope);
    for (const node *set = n->items; set; set = set->next)
        scope_assign(m, inner, set->left, interpret_expression(m, set->right, scope));
    return interpret_block(m, n->body, inner, out);
}

static flow run_statement(vm *m, const node *n, dict *scope, str *out) {
    switch (n->kind) {
    case NODE_PRINT:
        print_str(m, out, interpret_expression(m, n->left, scope));
        return FLOW_ON;
    case NODE_IF:
        return run_if(m, n, scope, out);
    case NODE_FOR:
        return loop_run(m, n, scope, interpret_expression(m, n->right, scope), 0, out);
    case NODE_SET:
        scope_assign(m, scope, n->left, interpret_expression(m, n->right, scope));
        return FLOW_ON;
    case NODE_CAPTURE:
        return run_capture(m, n, scope, out);
    case NODE_SCOPE:
        return run_scope(m, n, scope, out);
    case NODE_MACRO:
        dict_set(m, scope, n->constant, macro_create(m, n, scope));
        return FLOW_ON;
    case NODE_CALL_BLOCK:
        print_str(m, out, interpret_call(m, n->left, scope, n->right));
        return FLOW_ON;
    default:
        return n->kind == NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

flow interpret_block(vm *m, const node *statements, dict *scope, str *out) {
    flow next = FLOW_ON;
    size_t mark = m->root_count;
    vm_enter(m);
    for (const node *n = statements; n && next == FLOW_ON; n = n->next) {
        vm_spend(m, 1);
        next = run_statement(m, n, scope, out);
        vm_release(m, mark);
    }
    vm_leave(m);
    return next;
}
