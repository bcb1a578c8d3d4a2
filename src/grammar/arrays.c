/* Compiles the array keywords of a JSON schema, tuples included. */
#include "base/mem.h"
#include "grammar/schema.h"

typedef struct {
    schema_compiler *compiler;
    uint32_t least, most;
    const json_t *unique; /* a schema that says "uniqueItems", or NULL */
    words items;          /* what each position demands; the last stands for all later ones */
    words rivals;         /* alternatives that the array must not meet */
    words ways;           /* the parts found so far */
} array_shape;

/* Older drafts write a tuple as "items" and "additionalItems". */
static const json_t *tuple_of(schema_compiler *c, const json_t *schema, const json_t **rest) {
    const json_t *items = schema_get(c, schema, "items");
    *rest = json_is_array(items) ? schema_get(c, schema, "additionalItems") : items;
    return json_is_array(items) ? items : schema_get(c, schema, "prefixItems");
}

static size_t tuple_length(schema_compiler *c, demand alternative) {
    size_t longest = 0;
    EACH_SCHEMA(c, alternative, schema) {
        size_t length = json_array_size(tuple_of(c, schema, &(const json_t *){0}));
        longest = MAX(longest, length);
    }
    return longest;
}

static demand item_demand(schema_compiler *c, demand alternative, size_t position) {
    demand all = NO_DEMAND;
    EACH_SCHEMA(c, alternative, schema) {
        const json_t *rest, *own = json_array_get(tuple_of(c, schema, &rest), position);
        all = demand_both(c, all, demand_to_meet(c, own ? own : rest));
    }
    return all;
}

static bool can_keep_unique(const array_shape *a) {
    const char *problem = NULL;
    for (size_t i = 1; i < MIN(a->items.count, a->most); i++)
        if (a->items.at[i] != a->items.at[0]) problem = "it cannot be enforced on a tuple";
    if (!problem && demand_may_nest(a->compiler, a->items.at[0]))
        problem = "it cannot be enforced on items that may be objects or arrays";
    if (problem) schema_refuse(a->compiler, a->unique, "uniqueItems", problem);
    return !problem;
}

static grammar_part build(const array_shape *a) {
    schema_compiler *c = a->compiler;
    grammar_builder *b = c->builder;
    if (a->unique && a->most > 1 && can_keep_unique(a))
        return GRAMMAR_SEQUENCE(b, spaced(c, "["), unique_items(c, a->items.at[0], a->least, a->most),
                                punctuation(c, "]"));
    uint32_t fixed = (uint32_t)a->items.count - 1;
    grammar_part rest = PART_EMPTY, comma = spaced(c, ",");
    if (a->most > fixed) {
        grammar_part item = GRAMMAR_SEQUENCE(b, comma, demand_part(c, a->items.at[fixed]), PART_SPACE);
        rest = part_repeat(b, item, a->least - MIN(a->least, fixed), a->most - (a->most == UNBOUNDED ? 0 : fixed));
    }
    for (uint32_t position = MIN(fixed, a->most); position--;) {
        rest =
            GRAMMAR_SEQUENCE(b, position ? comma : PART_EMPTY, demand_part(c, a->items.at[position]), PART_SPACE, rest);
        if (position >= a->least) rest = grammar_optional(b, rest);
    }
    return GRAMMAR_SEQUENCE(b, spaced(c, "["), rest, punctuation(c, "]"));
}

static bool already_avoids(const array_shape *a, demand rival, uint32_t least, uint32_t most) {
    schema_compiler *c = a->compiler;
    for (size_t i = 0; i < MIN(a->least, a->items.count); i++)
        if (demand_is_impossible(c, demand_both(c, a->items.at[i], item_demand(c, rival, i)))) return true;
    return least > a->most || most < a->least;
}

static void avoid_rivals(array_shape *a, size_t next);

static void avoid_with_counts(array_shape *a, size_t next, uint32_t least, uint32_t most) {
    uint32_t old_least = a->least, old_most = a->most;
    a->least = MAX(least, old_least);
    a->most = MIN(most, old_most);
    if (a->least <= a->most && schema_descend(a->compiler, NULL)) {
        avoid_rivals(a, next);
        a->compiler->depth--;
    }
    a->least = old_least;
    a->most = old_most;
}

/* A *rival* is an alternative that the array must not meet. The array can fail it by its length or by one item. Of the
 * items past the end of every tuple, only the first is tried. */
static void avoid_rivals(array_shape *a, size_t next) {
    schema_compiler *c = a->compiler;
    uint32_t least, most;
    demand rival;
    do {
        if (next == a->rivals.count) {
            words_push(&a->ways, build(a));
            return;
        }
        rival = a->rivals.at[next++];
        demand_bounds(c, rival, "minItems", "maxItems", &least, &most);
    } while (already_avoids(a, rival, least, most));
    if (least) avoid_with_counts(a, next, 0, least - 1);
    if (most != UNBOUNDED) avoid_with_counts(a, next, most + 1, UNBOUNDED);
    for (uint32_t position = 0; position + 1 < a->items.count; position++) {
        demand own = a->items.at[position], theirs = item_demand(c, rival, position);
        if (theirs == NO_DEMAND) continue;
        a->items.at[position] = demand_both(c, own, demand_to_fail(c, theirs));
        if (!demand_is_impossible(c, a->items.at[position])) avoid_with_counts(a, next, position + 1, UNBOUNDED);
        a->items.at[position] = own;
    }
}

grammar_part array_part(schema_compiler *c, demand alternative) {
    array_shape a = {.compiler = c};
    demand_bounds(c, alternative, "minItems", "maxItems", &a.least, &a.most);
    EACH_SCHEMA(c, alternative, schema) {
        const json_t *unique = schema_get(c, schema, "uniqueItems");
        if (unique && !json_is_false(unique)) a.unique = schema;
    }
    demand_expand_failures(c, alternative, TYPE_ARRAY, &a.rivals);
    size_t longest = tuple_length(c, alternative);
    for (size_t i = 0; i < a.rivals.count; i++) {
        size_t length = tuple_length(c, a.rivals.at[i]);
        longest = MAX(longest, length);
    }
    for (size_t position = 0; position < longest + 2; position++)
        words_push(&a.items, item_demand(c, alternative, position));
    a.ways.failed |= a.items.failed;
    if (!a.items.failed && a.least <= a.most) avoid_rivals(&a, 0);
    words_free(&a.items);
    words_free(&a.rivals);
    return part_any_of(c->builder, &a.ways);
}
