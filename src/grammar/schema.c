/* Turns a demand into its part, and holds the two entry points for schemas: grammar_json and grammar_bare_value. */
#include "grammar/schema.h"

#include "base/mem.h"

static void add_parts(schema_compiler *c, demand d, value_type type, words *parts) {
    size_t first = parts->count;
    demand_expand(c, d, type, parts);
    for (size_t i = first; i < parts->count; i++)
        parts->at[i] = type == TYPE_OBJECT  ? object_part(c, parts->at[i])
                       : type == TYPE_ARRAY ? array_part(c, parts->at[i])
                                            : scalar_part(c, parts->at[i], type);
}

static grammar_part value_part(schema_compiler *c, demand d) {
    words parts = {0};
    for (value_type type = 0; type < TYPE_COUNT; type++) add_parts(c, d, type, &parts);
    return part_any_of(c->builder, &parts);
}

bool demand_may_nest(schema_compiler *c, demand d) {
    words nested = {0};
    demand_expand(c, d, TYPE_ARRAY, &nested);
    demand_expand(c, d, TYPE_OBJECT, &nested);
    bool found = nested.count;
    words_free(&nested);
    return found;
}

/* A value that may hold others is only declared here, and defined later. So deep and recursive schemas use no stack. */
grammar_part demand_part(schema_compiler *c, demand d) {
    if (words_get(&c->part_of, d)) return words_get(&c->part_of, d) - 1;
    bool is_deferred = demand_may_nest(c, d);
    if (is_deferred) words_push(&c->pending, d);
    grammar_part made = is_deferred ? part_declare(c->builder) : value_part(c, d);
    words_set(&c->part_of, d, made + 1);
    c->terms->out_of_memory |= c->pending.failed || c->part_of.failed;
    return made;
}

bool demand_is_impossible(schema_compiler *c, demand d) {
    return (words_get(&c->part_of, d) || !demand_may_nest(c, d)) && demand_part(c, d) == PART_NOTHING;
}

static grammar_part bare_part(schema_compiler *c, demand d, const char *terminator) {
    words parts = {0};
    for (value_type type = 0; type < TYPE_COUNT; type++)
        if (type != TYPE_STRING) add_parts(c, d, type, &parts);
    grammar_part json = part_any_of(c->builder, &parts);
    demand_expand(c, d, TYPE_STRING, &parts);
    quoting raw = {.how = SPELL_UTF8, .terminator = terminator};
    for (size_t i = 0; i < parts.count; i++) parts.at[i] = string_part(c, parts.at[i], &raw);
    words_push(&parts, GRAMMAR_SEQUENCE(c->builder, json, grammar_literal(c->builder, terminator)));
    return part_any_of(c->builder, &parts);
}

static grammar_part compile_root(schema_compiler *c, const char *terminator) {
    grammar_builder *b = c->builder;
    grammar_part first = b->made->part_count, root;
    demand d = demand_to_meet(c, c->source->schema);
    if (c->source->object_only) {
        words parts = {0};
        add_parts(c, d, TYPE_OBJECT, &parts);
        root = GRAMMAR_SEQUENCE(b, part_any_of(b, &parts), grammar_literal(b, terminator ? terminator : ""));
    } else {
        root = terminator ? bare_part(c, d, terminator) : demand_part(c, d);
    }
    while (c->pending.count && builder_ok(b)) {
        d = c->pending.at[--c->pending.count];
        part_define(b, c->part_of.at[d] - 1, value_part(c, d));
    }
    part_settle(b, first);
    if (!term_burn(c->terms, 0)) builder_fail(b, PL_ERR_INVALID, "%s: it is too large to enforce", c->source->path);
    if (!b->made->parts[root].viable)
        builder_fail(b, PL_ERR_INVALID, "%s: no value that satisfies it can be written", c->source->path);
    return root;
}

static grammar_part compile(grammar_builder *b, const grammar_schema *source, const char *terminator) {
    schema_compiler c = {b, &b->terms, source, source->root ? source->root : source->schema, .invented = json_array()};
    c.has_inner_id = schema_has_inner_id(c.root, true, false);
    intern(&c.lists, NULL, 0); /* NO_DEMAND */
    b->terms.out_of_memory |= c.lists.failed || !c.invented;
    grammar_part root = b->terms.out_of_memory ? PART_NOTHING : compile_root(&c, terminator);
    json_decref(c.invented);
    interner_free(&c.addresses);
    interner_free(&c.lists);
    words *lists[] = {&c.part_of, &c.pending, &c.scalar_of, &c.pattern_of};
    for (size_t i = 0; i < COUNT_OF(lists); i++) words_free(lists[i]);
    return root;
}

/* A lenient schema may use half of the remaining fuel. If that is not enough it allows any value, which costs no
 * fuel. */
static grammar_part compile_or_relax(grammar_builder *b, const grammar_schema *source, const char *terminator) {
    enum { FUEL_FOR_ANY_VALUE = 1000000 };
    if (!builder_ok(b)) return PART_NOTHING;
    if (!source->lenient) return compile(b, source, terminator);
    int64_t held_back = MIN(b->terms.fuel, MAX(b->terms.fuel / 2, FUEL_FOR_ANY_VALUE));
    b->terms.fuel -= held_back;
    grammar_part root = compile(b, source, terminator);
    int64_t left = MAX(b->terms.fuel, 0) + held_back;
    if (b->error.status != PL_OK) {
        b->error.status = PL_OK;
        b->terms.fuel = FUEL_FOR_ANY_VALUE;
        grammar_schema any_value = *source;
        any_value.schema = any_value.root = NULL;
        root = compile(b, &any_value, terminator);
    }
    b->terms.fuel = left;
    return root;
}

grammar_part grammar_json(grammar_builder *b, const grammar_schema *schema) {
    return compile_or_relax(b, schema, NULL);
}

grammar_part grammar_bare_value(grammar_builder *b, const grammar_schema *schema, const char *terminator) {
    return compile_or_relax(b, schema, terminator);
}
