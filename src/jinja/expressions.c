/* Evaluates the expressions of a template's tree. */
#include "jinja/interpreter.h"
#include "jinja/print.h"

static value look_up(vm *m, const dict *scope, value name) {
    for (; scope; scope = (const dict *)scope->head.link) {
        vm_spend(m, 1);
        value found = dict_get(m, scope, name);
        if (found.kind != KIND_ABSENT) return found;
    }
    const builtin *global = builtin_global(name.string->text);
    return global ? builtin_bind(m, global, VALUE_NONE) : value_undefined(name);
}

static list *evaluate_items(vm *m, const node *items, dict *scope) {
    list *values = list_create(m);
    for (; items; items = items->next) list_push(m, values, interpret_expression(m, items, scope));
    return values;
}

static value evaluate_dict(vm *m, const node *n, dict *scope) {
    dict *made = dict_create(m);
    for (const node *key = n->items; key; key = key->next->next) {
        value name = interpret_expression(m, key, scope);
        dict_set(m, made, name, interpret_expression(m, key->next, scope));
    }
    return value_of(KIND_DICT, made);
}

static void add_named(vm *m, arguments *args, value name, value v) {
    span word = value_need_string(m, name);
    if (!args->named) args->named = dict_create(m);
    if (dict_get(m, args->named, name).kind != KIND_ABSENT)
        vm_fail(m, "the argument '%.*s' is given twice", SPAN_ARGS(word));
    dict_set(m, args->named, name, v);
}

static arguments evaluate_arguments(vm *m, const node *n, dict *scope) {
    arguments args = {n->items ? list_create(m) : NULL, NULL};
    for (const node *item = n->items; item; item = item->next) {
        value v = interpret_expression(m, item->kind >= NODE_KEYWORD ? item->right : item, scope);
        if (item->kind == NODE_KEYWORD) {
            add_named(m, &args, item->constant, v);
        } else if (item->kind == NODE_SPREAD) {
            const list *spread = value_items(m, v);
            list_extend(m, args.positional, spread, 0, spread->count);
        } else if (item->kind == NODE_SPREAD_NAMED) {
            if (v.kind != KIND_DICT) value_reject(m, v, "a dict");
            for (size_t i = 0; i < dict_size(v.dict); i++)
                add_named(m, &args, dict_key_at(v.dict, i), dict_value_at(v.dict, i));
        } else {
            list_push(m, args.positional, v);
        }
    }
    m->line = n->line;
    return args;
}

value interpret_call(vm *m, const node *n, dict *scope, const node *caller) {
    value callee = interpret_expression(m, n->left, scope);
    arguments args = evaluate_arguments(m, n, scope);
    if (caller) add_named(m, &args, caller->constant, macro_create(m, caller, scope));
    if (callee.kind == KIND_MACRO) return macro_call(m, callee.closure, args);
    if (callee.kind == KIND_LOOP) return loop_recurse(m, callee.loop, args);
    if (callee.kind != KIND_FUNCTION) value_reject(m, callee, "something to call");
    return builtin_call(m, callee.closure->builtin, callee.closure->head.items[0], args);
}

/* A filter or a test. */
static value apply(vm *m, const node *n, dict *scope, value input) {
    arguments args = evaluate_arguments(m, n, scope);
    if (!n->builtin)
        vm_fail(m, "unsupported %s '%.*s'", n->kind == NODE_FILTER ? "filter" : "test",
                SPAN_ARGS(n->constant.string->text));
    return builtin_call(m, n->builtin, input, args);
}

value interpret_filters(vm *m, const node *n, dict *scope, value input) {
    if (!n) return input;
    vm_enter(m);
    value result = vm_keep(m, apply(m, n, scope, interpret_filters(m, n->left, scope, input)));
    vm_leave(m);
    return result;
}

static bool is_plain_string(value v) {
    return v.kind == KIND_STRING && v.flavor == FLAVOR_PLAIN;
}

static bool joins(const node *n) {
    return n->kind == NODE_BINARY && (n->op == OP_ADD || n->op == OP_JOIN);
}

static value evaluate_binary(vm *m, const node *n, dict *scope, value left) {
    value right = interpret_expression(m, n->right, scope);
    /* In a + b + c nothing else has seen a + b, so it can grow in place: a long message is then copied once. */
    if (joins(n) && joins(n->left) && is_plain_string(left) && (n->op == OP_JOIN || is_plain_string(right))) {
        print_str(m, left.string, right);
        return left;
    }
    return value_operate(m, n->op, left, right);
}

static bool evaluate_comparisons(vm *m, const node *n, dict *scope, value left) {
    for (const node *operand = n->items; operand; operand = operand->next) {
        value right = interpret_expression(m, operand->right, scope);
        if (!value_compare(m, operand->op, left, right)) return false;
        left = right;
    }
    return true;
}

static value evaluate_slice(vm *m, const node *n, dict *scope, value left) {
    const list *bounds = evaluate_items(m, n->items, scope);
    return value_slice(m, left, bounds->items[0], bounds->items[1], bounds->items[2]);
}

/* The nodes that begin by evaluating n->left. */
static value evaluate_on(vm *m, const node *n, dict *scope, value left) {
    switch (n->kind) {
    case NODE_ATTRIBUTE:
        return value_attribute(m, left, n->constant);
    case NODE_SUBSCRIPT:
        return value_subscript(m, left, interpret_expression(m, n->right, scope));
    case NODE_SLICE:
        return evaluate_slice(m, n, scope, left);
    case NODE_NOT:
        return value_bool(!value_truth(left));
    case NODE_NEGATE:
        return value_negate(m, left);
    case NODE_PLUS:
        return value_negate(m, value_negate(m, left));
    case NODE_BINARY:
        return evaluate_binary(m, n, scope, left);
    case NODE_COMPARE:
        return value_bool(evaluate_comparisons(m, n, scope, left));
    case NODE_AND:
    case NODE_OR:
        return value_truth(left) == (n->kind == NODE_OR) ? left : interpret_expression(m, n->right, scope);
    default:
        return apply(m, n, scope, left);
    }
}

static value evaluate(vm *m, const node *n, dict *scope) {
    switch (n->kind) {
    case NODE_CONSTANT:
        return n->constant;
    case NODE_NAME:
        return look_up(m, scope, n->constant);
    case NODE_LIST:
    case NODE_TUPLE:
        return value_of(n->kind == NODE_LIST ? KIND_LIST : KIND_TUPLE, evaluate_items(m, n->items, scope));
    case NODE_DICT:
        return evaluate_dict(m, n, scope);
    case NODE_CALL:
        return interpret_call(m, n, scope, NULL);
    case NODE_CHOICE:
        if (value_truth(interpret_expression(m, n->condition, scope))) return interpret_expression(m, n->left, scope);
        return n->right ? interpret_expression(m, n->right, scope) : value_undefined(VALUE_NONE);
    default:
        return evaluate_on(m, n, scope, interpret_expression(m, n->left, scope));
    }
}

value interpret_expression(vm *m, const node *n, dict *scope) {
    m->line = n->line;
    vm_enter(m);
    value result = vm_keep(m, evaluate(m, n, scope));
    vm_leave(m);
    return result;
}
