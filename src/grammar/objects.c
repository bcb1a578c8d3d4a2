/* Compiles the object keywords of a JSON schema: the members that it names, and any others that it allows. */
#include "base/mem.h"
#include "base/text.h"
#include "grammar/schema.h"

enum { MAX_KEY_PATTERNS = 6 };

typedef enum { OPTIONAL, REQUIRED, ABSENT } presence;

typedef struct {
    pl_string key;
    demand value;
    presence presence;
    bool keeps_order; /* the schema itself requires it, and is not lenient */
} member;

typedef struct {
    schema_compiler *compiler;
    demand alternative;
    member *members;
    size_t count, capacity;
    json_t *places; /* each key's index in `members` */
    bool is_closed; /* it lists properties, and does not ask for others */
    grammar_part other_member;
    words rivals; /* alternatives that the object must not meet */
    words ways;   /* the parts found so far */
} object_shape;

#define EACH_MEMBER(o, m)                                                                                              \
    for (member *m = (o)->members; (o)->count && (m) < (o)->members + (o)->count; (m)++) /* NOLINT(*-parentheses) */

/* ---- What the schemas say of a key ---- */

static term key_language(schema_compiler *c, demand alternative) {
    demand names = NO_DEMAND;
    EACH_SCHEMA(c, alternative, schema) {
        names = demand_both(c, names, demand_to_meet(c, schema_get(c, schema, "propertyNames")));
    }
    return scalar_language(c, names, TYPE_STRING);
}

/* A named key, or else the other keys that match exactly the patterns in `matched`. */
typedef struct {
    const pl_string *name;
    unsigned matched, pattern_count;
    term language; /* narrowed to those other keys */
} key_query;

static bool key_matches(schema_compiler *c, key_query *key, term pattern) {
    if (key->name) return term_matches(c->terms, pattern, *key->name);
    bool matches = key->pattern_count < MAX_KEY_PATTERNS && key->matched >> key->pattern_count & 1;
    key->pattern_count++;
    key->language = term_both(c->terms, key->language, matches ? pattern : term_not(c->terms, pattern));
    return matches;
}

static demand meet_member(schema_compiler *c, const json_t *schema, const char *keyword, const json_t *value) {
    if (value && !json_is_object(value) && !json_is_boolean(value))
        schema_refuse(c, schema, keyword, "each of its members must be a schema");
    return demand_to_meet(c, value);
}

static demand value_demand(schema_compiler *c, demand alternative, key_query *key) {
    demand all = NO_DEMAND;
    EACH_SCHEMA(c, alternative, schema) {
        const json_t *properties = schema_get(c, schema, "properties");
        json_t *value = key->name ? json_object_getn(properties, key->name->data, key->name->length) : NULL;
        json_t *patterns = (json_t *)schema_get(c, schema, "patternProperties");
        bool is_described = value;
        all = demand_both(c, all, meet_member(c, schema, "properties", value));
        pl_string source;
        json_object_keylen_foreach(patterns, source.data, source.length, value) {
            if (!key_matches(c, key, scalar_pattern(c, schema, "patternProperties", source))) continue;
            is_described = true;
            all = demand_both(c, all, meet_member(c, schema, "patternProperties", value));
        }
        if (!is_described) all = demand_both(c, all, demand_to_meet(c, schema_get(c, schema, "additionalProperties")));
    }
    return all;
}

static demand named_demand(schema_compiler *c, demand alternative, pl_string name) {
    if (!term_matches(c->terms, key_language(c, alternative), name)) return demand_to_meet(c, json_false());
    return value_demand(c, alternative, &(key_query){.name = &name});
}

static bool is_required(schema_compiler *c, demand alternative, pl_string key) {
    EACH_SCHEMA(c, alternative, schema) {
        const json_t *names = schema_get(c, schema, "required");
        for (size_t i = 0; i < json_array_size(names); i++)
            if (text_equals(json_read_string(json_array_get(names, i)), key)) return true;
    }
    return false;
}

/* ---- Members ---- */

static void add_member(object_shape *o, pl_string key, presence how) {
    schema_compiler *c = o->compiler;
    if (!term_burn(c->terms, 32 + key.length)) return;
    bool keeps_order = how == REQUIRED && !c->source->lenient;
    const json_t *place = json_object_getn(o->places, key.data, key.length);
    if (place && o->members) {
        member *known = &o->members[json_integer_value(place)];
        if (how == REQUIRED) *known = (member){key, known->value, how, keeps_order};
    } else if (mem_reserve(&o->members, &o->capacity, o->count + 1, sizeof *o->members) &&
               json_object_setn_new_nocheck(o->places, key.data, key.length, json_integer((json_int_t)o->count)) == 0) {
        o->members[o->count++] = (member){key, named_demand(c, o->alternative, key), how, keeps_order};
    } else {
        c->terms->out_of_memory = true;
    }
}

static void add_members(object_shape *o, demand alternative, presence listed, presence required) {
    schema_compiler *c = o->compiler;
    EACH_SCHEMA(c, alternative, schema) {
        json_t *properties = (json_t *)schema_get(c, schema, "properties"), *value;
        pl_string key;
        json_object_keylen_foreach(properties, key.data, key.length, value) add_member(o, key, listed);
    }
    EACH_SCHEMA(c, alternative, schema) {
        const json_t *names = schema_get(c, schema, "required");
        for (size_t i = 0; i < json_array_size(names); i++)
            add_member(o, json_read_string(json_array_get(names, i)), required);
    }
}

static bool is_closed(schema_compiler *c, demand alternative) {
    bool lists = false;
    EACH_SCHEMA(c, alternative, schema) {
        if (schema_get(c, schema, "additionalProperties")) return false;
        lists |= json_object_size(schema_get(c, schema, "properties")) > 0;
    }
    return lists;
}

static term unnamed_keys(object_shape *o) {
    term_pool *p = o->compiler->terms;
    words names = {0};
    EACH_MEMBER(o, m) words_push(&names, term_text(p, m->key));
    term others = term_without(p, term_characters(p, 0, UNBOUNDED), term_any_of(p, &names));
    words_free(&names);
    return term_both(p, others, key_language(o->compiler, o->alternative));
}

static grammar_part member_part(schema_compiler *c, grammar_part key, demand value) {
    return GRAMMAR_SEQUENCE(c->builder, key, PART_SPACE, punctuation(c, ":"), PART_SPACE, demand_part(c, value),
                            PART_SPACE);
}

/* One key that is not named, and its value. */
static grammar_part other_member(object_shape *o) {
    schema_compiler *c = o->compiler;
    const json_t *first = demand_next_schema(c, o->alternative, &(uint32_t){0});
    key_query all = {0};
    value_demand(c, o->alternative, &all);
    if (all.pattern_count > MAX_KEY_PATTERNS)
        schema_refuse(c, first, "patternProperties", "more than six patterns cannot be enforced");
    words options = {0};
    for (unsigned matched = o->is_closed; matched < 1u << MIN(all.pattern_count, MAX_KEY_PATTERNS); matched++) {
        key_query key = {.matched = matched, .language = TERM_ALL};
        demand value = value_demand(c, o->alternative, &key);
        if (value != NO_DEMAND && demand_is_impossible(c, value)) continue;
        grammar_part name;
        if (!other_key(c, term_both(c->terms, key.language, unnamed_keys(o)), &name))
            schema_refuse(c, first, NULL, "enforcing its keys would take too many states");
        words_push(&options, member_part(c, name, value));
    }
    return part_any_of(c->builder, &options);
}

/* ---- Parts ---- */

static grammar_part build(object_shape *o) {
    schema_compiler *c = o->compiler;
    uint32_t required = 0, least, most;
    words named = {0};
    EACH_MEMBER(o, m) {
        if (m->presence == ABSENT) continue;
        required += m->presence == REQUIRED;
        words_push(&named, member_part(c, named_key(c, m->key), m->value));
        words_push(&named, m->keeps_order            ? MEMBER_IN_ORDER
                           : m->presence == REQUIRED ? MEMBER_REQUIRED
                                                     : MEMBER_OPTIONAL);
    }
    /* Unnamed keys may repeat, so counting them proves only that there is at least one. */
    EACH_SCHEMA(c, o->alternative, schema) {
        if (json_number_value(schema_get(c, schema, "minProperties")) > MAX(required, 1))
            schema_refuse(c, schema, "minProperties", "it cannot be enforced above 1 and the number that are required");
    }
    demand_bounds(c, o->alternative, "minProperties", "maxProperties", &least, &most);
    grammar_part members = part_members(c->builder, &named, o->other_member, spaced(c, ","), MIN(least, 1), most);
    return GRAMMAR_SEQUENCE(c->builder, spaced(c, "{"), members, punctuation(c, "}"));
}

/* ---- Rivals ---- */

/* Whether no value of the member would suit the rival. */
static bool clashes(schema_compiler *c, const member *m, demand rival) {
    return demand_is_impossible(c, demand_both(c, m->value, named_demand(c, rival, m->key)));
}

static bool already_avoids(object_shape *o, demand rival) {
    schema_compiler *c = o->compiler;
    EACH_MEMBER(o, m) {
        if (m->presence == REQUIRED ? clashes(c, m, rival)
                                    : is_required(c, rival, m->key) && (m->presence == ABSENT || clashes(c, m, rival)))
            return true;
    }
    return false;
}

static void avoid_rivals(object_shape *o, size_t next);

static void avoid_with(object_shape *o, size_t next, member *m, presence how, demand value) {
    member old = *m;
    *m = (member){m->key, value, how, m->keeps_order};
    if (schema_descend(o->compiler, NULL)) {
        avoid_rivals(o, next);
        o->compiler->depth--;
    }
    *m = old;
}

/* Finds a *tag*: an optional member that both the object and the rival describe, in ways that exclude each other. */
static member *find_tag(object_shape *o, demand rival) {
    schema_compiler *c = o->compiler;
    EACH_MEMBER(o, m) {
        if (m->presence == OPTIONAL && clashes(c, m, rival) && !demand_is_impossible(c, m->value) &&
            !demand_is_impossible(c, named_demand(c, rival, m->key)))
            return m;
    }
    return NULL;
}

/* A *rival* is an alternative that the object must not meet. The object fails it by lacking a named member, or by the
 * value of one. A tag is always written. */
static void avoid_rivals(object_shape *o, size_t next) {
    schema_compiler *c = o->compiler;
    while (next < o->rivals.count && already_avoids(o, o->rivals.at[next])) next++;
    if (next == o->rivals.count) {
        words_push(&o->ways, build(o));
        return;
    }
    demand rival = o->rivals.at[next++];
    member *tag = find_tag(o, rival);
    if (tag) {
        avoid_with(o, next, tag, REQUIRED, tag->value);
        return;
    }
    EACH_MEMBER(o, m) {
        if (m->presence == OPTIONAL && is_required(c, rival, m->key)) avoid_with(o, next, m, ABSENT, m->value);
        demand theirs = named_demand(c, rival, m->key);
        if (m->presence == ABSENT || theirs == NO_DEMAND) continue;
        demand unsuitable = demand_both(c, m->value, demand_to_fail(c, theirs));
        if (!demand_is_impossible(c, unsuitable)) avoid_with(o, next, m, REQUIRED, unsuitable);
    }
}

grammar_part object_part(schema_compiler *c, demand alternative) {
    object_shape o = {c, alternative, .places = json_object(), .is_closed = is_closed(c, alternative)};
    c->terms->out_of_memory |= !o.places;
    add_members(&o, alternative, OPTIONAL, REQUIRED);
    demand_expand_failures(c, alternative, TYPE_OBJECT, &o.rivals);
    presence of_rivals = o.is_closed ? ABSENT : OPTIONAL;
    for (size_t i = 0; i < o.rivals.count; i++) add_members(&o, o.rivals.at[i], of_rivals, of_rivals);
    o.other_member = other_member(&o);
    avoid_rivals(&o, 0);
    json_decref(o.places);
    mem_free(o.members);
    words_free(&o.rivals);
    return part_any_of(c->builder, &o.ways);
}
