/* The global functions, and the methods of dicts, lists and cyclers. */
#include "jinja/builtins.h"
#include "jinja/date.h"
#include "jinja/print.h"

enum { LONGEST_RANGE = 100000 }; /* as in Jinja's sandbox */

static value make_range(vm *m, const call *c) {
    bool from_zero = c->arg[1].kind == KIND_ABSENT;
    int64_t at = from_zero ? 0 : value_need_int(m, c->arg[0]), stop = value_need_int(m, c->arg[!from_zero]);
    int64_t step = value_int_or(m, c->arg[2], 1);
    if (!step) vm_fail(m, "a range's step cannot be zero");
    list *numbers = list_create(m);
    while (step > 0 ? at < stop : at > stop) {
        if (numbers->count == LONGEST_RANGE) vm_fail(m, "a range passed the limit of %d items", LONGEST_RANGE);
        list_push(m, numbers, value_int(at));
        if (__builtin_add_overflow(at, step, &at)) break;
    }
    return value_of(KIND_RANGE, numbers);
}

void namespace_set(vm *m, dict *space, value name, value v) {
    if (name.kind == KIND_STRING && span_has_at(name.string->text, 0, span_of("_")))
        vm_fail(m, "a namespace cannot hold '%.*s', which starts with an underscore", SPAN_ARGS(name.string->text));
    dict_set(m, space, name, v);
}

/* The variant is KIND_DICT or KIND_NAMESPACE. */
static value make_mapping(vm *m, const call *c) {
    void (*set)(vm *, dict *, value, value) = c->variant == KIND_DICT ? dict_set : namespace_set;
    dict *made = dict_create(m);
    if (c->rest->count > 1) vm_fail(m, "a dict takes at most one positional argument");
    if (c->rest->count) {
        value from = c->rest->items[0];
        value_require_defined(m, from);
        const list *pairs = from.kind == KIND_DICT ? dict_list(m, from.dict, KIND_ITEMS) : value_items(m, from);
        for (size_t i = 0; i < pairs->count; i++) {
            const list *pair = value_items(m, pairs->items[i]);
            if (pair->count != 2) vm_fail(m, "a dict is made of pairs");
            set(m, made, pair->items[0], pair->items[1]);
        }
    }
    for (size_t i = 0; i < dict_size(c->named); i++) set(m, made, dict_key_at(c->named, i), dict_value_at(c->named, i));
    return value_of((value_kind)c->variant, made);
}

static value make_cycler(vm *m, const call *c) {
    if (!c->rest->count) vm_fail(m, "a cycler needs an item");
    return value_cursor(m, KIND_CYCLER, c->rest);
}

/* A joiner's object is a cursor that goes from "" to the separator and stays there. */
static value call_joiner(vm *m, const call *c) {
    (void)m;
    value text = c->self.cursor->head.link->items[c->self.cursor->position];
    c->self.cursor->position = 1;
    return text;
}

static value make_joiner(vm *m, const call *c) {
    static const builtin joiner = {"joiner", call_joiner, "", 0};
    value separator = c->arg[0].kind == KIND_ABSENT ? str_view(m, NULL, span_of(", ")) : c->arg[0];
    list *texts = value_pair(m, str_value(str_create(m)), separator).list;
    return builtin_bind(m, &joiner, value_cursor(m, KIND_CYCLER, texts));
}

static value raise_exception(vm *m, const call *c) {
    span message = value_to_string(m, c->arg[0]).string->text;
    if (!message.length || !*message.data) vm_fail(m, "raise_exception was called with no message");
    vm_abort(m, PL_ERR_INVALID, "%.*s", (int)MIN(message.length, sizeof m->error.message), message.data);
}

const builtin jinja_globals[] = {
    {"range", make_range, "start stop? step?", 0},
    {"dict", make_mapping, "*", KIND_DICT},
    {"namespace", make_mapping, "*", KIND_NAMESPACE},
    {"cycler", make_cycler, "*", 0},
    {"joiner", make_joiner, "sep?", 0},
    {"raise_exception", raise_exception, "message", 0},
    {"strftime_now", date_format_today, "format", 0},
    {0},
};

static value get(vm *m, const call *c) {
    value found = dict_get(m, c->self.dict, c->arg[0]);
    return found.kind != KIND_ABSENT ? found : c->arg[1].kind != KIND_ABSENT ? c->arg[1] : VALUE_NONE;
}

static value view(vm *m, const call *c) {
    return value_of((value_kind)c->variant, dict_list(m, c->self.dict, (value_kind)c->variant));
}

/* Nothing can change either of the two. */
static value copy(vm *m, const call *c) {
    (void)m;
    return c->self;
}

const builtin jinja_dict_methods[] = {
    {"get", get, "key default?", 0},   {"items", view, "", KIND_ITEMS}, {"keys", view, "", KIND_KEYS},
    {"values", view, "", KIND_VALUES}, {"copy", copy, "", 0},           {0},
};

static value index_of(vm *m, const call *c) {
    for (size_t i = 0; i < c->self.list->count; i++)
        if (value_equal(m, c->self.list->items[i], c->arg[0])) return value_int((int64_t)i);
    vm_fail(m, "the item is not in the list");
}

static value count_of(vm *m, const call *c) {
    int64_t found = 0;
    for (size_t i = 0; i < c->self.list->count; i++) found += value_equal(m, c->self.list->items[i], c->arg[0]);
    return value_int(found);
}

const builtin jinja_list_methods[] = {
    {"index", index_of, "value", 0},
    {"count", count_of, "value", 0},
    {"copy", copy, "", 0},
    {0},
};

/* The variant says whether to go to the next item or back to the first. */
static value turn_cycler(vm *m, const call *c) {
    (void)m;
    cursor *cycler = c->self.cursor;
    value current = cycler->head.link->items[cycler->position];
    cycler->position = c->variant ? (cycler->position + 1) % cycler->head.link->count : 0;
    return c->variant ? current : VALUE_NONE;
}

const builtin jinja_cycler_methods[] = {{"next", turn_cycler, "", true}, {"reset", turn_cycler, "", false}, {0}};
