/* The for statement and its `loop` variable. */
#include "jinja/interpreter.h"

/* In head.items, where the collector finds them. */
enum { SLOT_SOURCE, SLOT_CHOSEN, SLOT_LAST_CHANGED };

/* head.link is the scope around the loop. */
struct loop {
    object head;
    const node *statement;
    size_t index, tested; /* in the chosen items, and in the source */
    int64_t depth;
};

static dict *outer_scope(const loop *l) {
    return (dict *)l->head.link;
}

static list *chosen(const loop *l) {
    return l->head.items[SLOT_CHOSEN].list;
}

/* The loop's `if` is tried on an item only when that item is needed, and so sees what the body has done so far. */
static bool has_item(vm *m, loop *l, size_t index) {
    const list *source = l->head.items[SLOT_SOURCE].list;
    const node *n = l->statement;
    while (n->condition && chosen(l)->count <= index && l->tested < source->count) {
        size_t mark = m->root_count;
        value item = source->items[l->tested++];
        dict *scope = scope_create(m, outer_scope(l));
        scope_assign(m, scope, n->left, item);
        if (value_truth(interpret_expression(m, n->condition, scope))) list_push(m, chosen(l), item);
        vm_release(m, mark);
    }
    return index < chosen(l)->count;
}

static int64_t length_of(vm *m, loop *l) {
    has_item(m, l, SIZE_MAX);
    return (int64_t)chosen(l)->count;
}

flow loop_run(vm *m, const node *n, dict *scope, value sequence, int64_t depth, str *out) {
    list *source = value_items(m, sequence);
    loop *l = vm_allocate(m, sizeof *l);
    l->head.link = &scope->head;
    l->statement = n;
    l->depth = depth;
    list_push(m, &l->head, value_of(KIND_LIST, source));
    list_push(m, &l->head, value_of(KIND_LIST, n->condition ? list_create(m) : source));
    list_push(m, &l->head, (value){0});
    value name = str_view(m, NULL, span_of("loop"));

    bool finished_one = false; /* Jinja runs the else unless some pass reached the end of the body */
    size_t mark = m->root_count;
    flow next = FLOW_ON;
    for (size_t i = 0; next != FLOW_BREAK && has_item(m, l, i); i++) {
        l->index = i;
        dict *inner = scope_create(m, scope);
        dict_set(m, inner, name, value_of(KIND_LOOP, l));
        scope_assign(m, inner, n->left, chosen(l)->items[i]);
        next = interpret_block(m, n->body, inner, out);
        finished_one |= next == FLOW_ON;
        vm_release(m, mark);
    }
    return finished_one || !n->otherwise ? FLOW_ON : interpret_block(m, n->otherwise, scope_create(m, scope), out);
}

value loop_recurse(vm *m, const loop *l, arguments args) {
    if (!(l->statement->flags & NODE_RECURSIVE)) vm_fail(m, "only a loop marked recursive can be called");
    if (!args.positional || args.positional->count != 1 || args.named) vm_fail(m, "a loop takes one argument");
    str *out = str_create(m);
    loop_run(m, l->statement, outer_scope(l), args.positional->items[0], l->depth + 1, out);
    return str_value(out);
}

value loop_attribute(vm *m, loop *l, value name) {
    span word = name.string->text;
    int64_t index = (int64_t)l->index;
    if (span_is(word, "index0")) return value_int(index);
    if (span_is(word, "index")) return value_int(index + 1);
    if (span_is(word, "first")) return value_bool(index == 0);
    if (span_is(word, "last")) return value_bool(!has_item(m, l, l->index + 1));
    if (span_is(word, "length")) return value_int(length_of(m, l));
    if (span_is(word, "revindex")) return value_int(length_of(m, l) - index);
    if (span_is(word, "revindex0")) return value_int(length_of(m, l) - index - 1);
    if (span_is(word, "depth0")) return value_int(l->depth);
    if (span_is(word, "depth")) return value_int(l->depth + 1);
    if (span_is(word, "previtem") && index > 0) return chosen(l)->items[index - 1];
    if (span_is(word, "nextitem") && has_item(m, l, l->index + 1)) return chosen(l)->items[index + 1];
    return (value){0};
}

static value cycle(vm *m, const call *c) {
    if (!c->rest->count) vm_fail(m, "loop.cycle needs an item");
    return c->rest->items[c->self.loop->index % c->rest->count];
}

static value changed(vm *m, const call *c) {
    value *last = &c->self.loop->head.items[SLOT_LAST_CHANGED], now = value_of(KIND_TUPLE, c->rest);
    bool differs = !value_equal(m, *last, now);
    *last = now;
    return value_bool(differs);
}

const builtin jinja_loop_methods[] = {{"cycle", cycle, "*", 0}, {"changed", changed, "*", 0}, {0}};
