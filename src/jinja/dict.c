/* Python's dicts. A small one is searched in order. A larger one keeps a hash table of entry numbers after its
 * entries. */
#include <xxhash.h>

#include "jinja/value.h"

enum { MOST_UNINDEXED = 8, SLOTS_PER_ENTRY = 2 };

bool value_is_hashable(value v) {
    return v.kind != KIND_LIST && v.kind != KIND_DICT && v.kind != KIND_KEYS && v.kind != KIND_ITEMS;
}

static uint64_t hash_of(vm *m, value key) {
    if (key.kind == KIND_STRING) {
        vm_spend_copy(m, key.string->text.length);
        return XXH3_64bits(key.string->text.data, key.string->text.length);
    }
    double number = value_is_number(key) ? value_real(key) + 0.0 : key.kind; /* adding 0 turns -0 into 0 */
    uint64_t hash = XXH3_64bits(&number, sizeof number);
    vm_enter(m);
    for (size_t i = 0; key.kind == KIND_TUPLE && i < key.list->count; i++)
        hash = hash * 31 + hash_of(m, key.list->items[i]);
    vm_leave(m);
    return hash;
}

static size_t *slots_of(const dict *d) {
    return (size_t *)(d->head.items + 2 * d->capacity);
}

/* The slot that holds the key's entry number plus one, or the empty slot where that belongs. */
static size_t *find_slot(vm *m, const dict *d, value key) {
    size_t *slots = slots_of(d), mask = d->capacity * SLOTS_PER_ENTRY - 1, at = hash_of(m, key) & mask;
    while (slots[at] && !value_equal(m, dict_key_at(d, slots[at] - 1), key)) at = (at + 1) & mask;
    return &slots[at];
}

static size_t find_entry(vm *m, const dict *d, value key) {
    if (!value_is_hashable(key)) vm_fail(m, "a %s cannot be a key", value_type(key));
    if (d && d->capacity > MOST_UNINDEXED) {
        size_t number = *find_slot(m, d, key);
        return number ? number - 1 : NOT_FOUND;
    }
    for (size_t i = 0; i < dict_size(d); i++) {
        value other = dict_key_at(d, i);
        bool strings = key.kind == KIND_STRING && other.kind == KIND_STRING;
        if (strings && key.string->text.length != other.string->text.length) continue;
        if (value_equal(m, other, key)) return i;
    }
    return NOT_FOUND;
}

static void grow(vm *m, dict *d) {
    size_t capacity = d->capacity ? 2 * d->capacity : 2;
    size_t slot_bytes = capacity > MOST_UNINDEXED ? SLOTS_PER_ENTRY * sizeof(size_t) : 0;
    vm_resize_storage(m, &d->head, capacity, 2 * sizeof(value) + slot_bytes);
    d->capacity = capacity;
    if (!slot_bytes) return;
    memset(slots_of(d), 0, capacity * slot_bytes);
    for (size_t i = 0; i < dict_size(d); i++) *find_slot(m, d, dict_key_at(d, i)) = i + 1;
}

dict *dict_create(vm *m) {
    return vm_allocate(m, sizeof(dict));
}

void dict_set(vm *m, dict *d, value key, value item) {
    size_t entry = find_entry(m, d, key);
    if (entry == NOT_FOUND) {
        entry = dict_size(d);
        if (entry == d->capacity) grow(m, d);
        if (d->capacity > MOST_UNINDEXED) *find_slot(m, d, key) = entry + 1;
        d->head.items[2 * entry] = key;
        d->head.count += 2;
    }
    d->head.items[2 * entry + 1] = item;
}

value dict_get(vm *m, const dict *d, value key) {
    size_t entry = find_entry(m, d, key);
    return entry == NOT_FOUND ? (value){0} : dict_value_at(d, entry);
}

value dict_get_named(vm *m, const dict *d, const char *name) {
    str key = {.text = span_of(name)};
    return dict_get(m, d, str_value(&key));
}

list *dict_list(vm *m, const dict *d, value_kind kind) {
    list *items = list_create(m);
    for (size_t i = 0; i < dict_size(d); i++) {
        value key = dict_key_at(d, i), item = dict_value_at(d, i);
        list_push(m, items, kind == KIND_KEYS ? key : kind == KIND_VALUES ? item : value_pair(m, key, item));
    }
    return items;
}
