#include "jinja/builtins.h"

#include "jinja/print.h"

static const builtin *find(const builtin *table, span name) {
    for (; table->name; table++)
        if (span_is(name, table->name)) return table;
    return NULL;
}

const builtin *builtin_filter(span name) {
    const builtin *found = find(jinja_scalar_filters, name);
    return found ? found : find(jinja_sequence_filters, name);
}

const builtin *builtin_test(span name) {
    return find(jinja_tests, name);
}

const builtin *builtin_global(span name) {
    return find(jinja_globals, name);
}

const builtin *builtin_method(value self, span name) {
    switch (self.kind) {
    case KIND_STRING:
        return find(jinja_string_methods, name);
    case KIND_DICT:
        return find(jinja_dict_methods, name);
    case KIND_LIST:
    case KIND_TUPLE:
    case KIND_RANGE:
        return find(jinja_list_methods, name);
    case KIND_CYCLER:
        return find(jinja_cycler_methods, name);
    case KIND_LOOP:
        return find(jinja_loop_methods, name);
    default:
        return NULL;
    }
}

value builtin_bind(vm *m, const builtin *b, value self) {
    closure *bound = vm_allocate(m, sizeof *bound);
    bound->builtin = b;
    list_push(m, &bound->head, self);
    return value_of(KIND_FUNCTION, bound);
}

value builtin_call(vm *m, const builtin *b, value self, arguments args) {
    call c = {.self = self, .variant = b->variant};
    size_t given = args.positional ? args.positional->count : 0, count = 0, named_used = 0;
    bool variadic = strchr(b->parameters, '*');
    vm_spend(m, 2);
    for (const char *word = b->parameters; *word && *word != '*'; count++) {
        str name = {.text = {.data = word, .length = strcspn(word, "? ")}};
        word += name.text.length;
        if (count < given)
            c.arg[count] = args.positional->items[count];
        else if (!variadic && (c.arg[count] = dict_get(m, args.named, str_value(&name))).kind != KIND_ABSENT)
            named_used++;
        else if (*word != '?')
            vm_fail(m, "%s needs its argument '%.*s'", b->name, SPAN_ARGS(name.text));
        word += strspn(word, "? ");
    }
    if (variadic) {
        c.rest = list_create(m);
        if (given > count) list_extend(m, c.rest, args.positional, count, given);
        c.named = args.named;
    } else if (given > count || named_used < dict_size(args.named)) {
        vm_fail(m, "%s was given an argument that it does not take", b->name);
    }
    vm_enter(m);
    value result = b->run(m, &c);
    vm_leave(m);
    return result;
}

value builtin_as_string_method(vm *m, const char *name, const call *c) {
    const builtin *method = find(jinja_string_methods, span_of(name));
    call same = *c;
    same.self = value_to_string(m, c->self);
    same.variant = method->variant;
    return method->run(m, &same);
}
