#include "chat/constraint.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "chat/parameters.h"
#include "chat/reasoning.h"
#include "grammar/gbnf.h"

typedef struct {
    grammar_builder *b;
    const reply_shape *shape;
    const call_spelling *spelling;
    json_t *parameter_name; /* the schema of one that the tool does not list */
    pl_status status;       /* of the first failure that the builder does not know of */
    pl_error *error;
} plan;

typedef struct {
    grammar_part *parts;
    size_t count, capacity;
} part_list;

static void note_allocation(plan *p, bool allocated) {
    if (!allocated && p->status == PL_OK) p->status = error_no_memory(p->error);
}

static void push(plan *p, part_list *list, grammar_part part) {
    bool allocated = mem_reserve(&list->parts, &list->capacity, list->count + 1, sizeof part);
    if (allocated) list->parts[list->count++] = part;
    note_allocation(p, allocated);
}

static grammar_part join(plan *p, part_list *list,
                         grammar_part (*how)(grammar_builder *, const grammar_part *, size_t)) {
    grammar_part joined = list->count ? how(p->b, list->parts, list->count) : grammar_literal(p->b, "");
    mem_free(list->parts);
    return joined;
}

static grammar_part say(const plan *p, const char *text) {
    return grammar_literal(p->b, text);
}

/* ---- Arguments in the XML form ---- */

/* Parameters are written one by one, so what ties them together cannot be enforced. */
static void refuse_joint_keywords(plan *p, const json_t *schema, const char *path, bool follows_ref) {
    static const char *const keywords[] = {"$ref",
                                           "allOf",
                                           "anyOf",
                                           "oneOf",
                                           "not",
                                           "if",
                                           "enum",
                                           "const",
                                           "patternProperties",
                                           "propertyNames",
                                           "minProperties",
                                           "maxProperties",
                                           "dependencies",
                                           "dependentRequired",
                                           "dependentSchemas",
                                           "unevaluatedProperties"};
    for (size_t i = follows_ref; i < COUNT_OF(keywords) && p->status == PL_OK; i++)
        if (json_object_get(schema, keywords[i]))
            p->status = error_set(p->error, PL_ERR_INVALID, "%s.%s: cannot be enforced in this model's form of calls",
                                  path, keywords[i]);
}

/* Where the template writes True, the model has learnt to, and the call then renders as it was generated. */
static grammar_part xml_value(plan *p, const grammar_schema *value) {
    unsigned kinds = parameter_kinds(value->schema, value->root);
    bool plain = json_object_get(value->schema, "type") && !json_object_get(value->schema, "enum") &&
                 !json_object_get(value->schema, "const");
    grammar_part any = grammar_bare_value(p->b, value, PARAMETER_CLOSE);
    if (!p->shape->calls.python_words || kinds != KIND_BOOLEAN || !plain) return any;
    return GRAMMAR_CHOICE(p->b, say(p, "True" PARAMETER_CLOSE), say(p, "False" PARAMETER_CLOSE));
}

/* A NULL name is any. */
static grammar_part xml_parameter(plan *p, const grammar_schema *tool, const char *name) {
    char path[sizeof p->error->message];
    snprintf(path, sizeof path, "%s.%s%.100s", tool->path, name ? "properties." : "additionalProperties",
             name ? name : "");
    grammar_schema value = {.schema =
                                parameter_schema(tool->schema, (pl_string){name ? name : "", name ? strlen(name) : 0}),
                            .root = tool->schema,
                            .path = path,
                            .lenient = tool->lenient};
    grammar_schema any_name = {.schema = p->parameter_name, .path = path};
    grammar_part named = name ? GRAMMAR_SEQUENCE(p->b, say(p, name), say(p, PARAMETER_NAMED))
                              : grammar_bare_value(p->b, &any_name, PARAMETER_NAMED);
    return GRAMMAR_SEQUENCE(p->b, say(p, PARAMETER_OPEN), named, xml_value(p, &value), say(p, "\n"));
}

/* The result is the caller's. */
static json_t *required_names(plan *p, const json_t *list) {
    const json_t *required = json_object_get(list, "required");
    json_t *names = json_object();
    note_allocation(p, names);
    for (size_t i = 0; i < json_array_size(required); i++) {
        const char *name = json_string_value(json_array_get(required, i));
        if (name) note_allocation(p, json_object_set_new(names, name, json_true()) == 0);
    }
    return names;
}

static grammar_part xml_arguments(plan *p, const grammar_schema *tool) {
    const json_t *list = parameter_list(tool->schema), *others = json_read_member(list, "additionalProperties");
    if (!tool->lenient && list != tool->schema) refuse_joint_keywords(p, tool->schema, tool->path, true);
    if (!tool->lenient) refuse_joint_keywords(p, list, tool->path, false);
    json_t *properties = json_object_get(list, "properties"), *required = required_names(p, list), *schema;
    part_list parameters = {0};
    const char *name;
    json_object_foreach(properties, name, schema) {
        if (json_object_get(required, name))
            push(p, &parameters, xml_parameter(p, tool, name));
        else if (!json_is_false(schema))
            push(p, &parameters, grammar_optional(p->b, xml_parameter(p, tool, name)));
    }
    json_object_foreach(required, name, schema) {
        if (!json_object_get(properties, name)) push(p, &parameters, xml_parameter(p, tool, name));
    }
    bool open = others ? !json_is_false(others) && !json_object_size(properties) : !properties;
    if (open) push(p, &parameters, grammar_repeat(p->b, xml_parameter(p, tool, NULL)));
    json_decref(required);
    return join(p, &parameters, grammar_sequence);
}

/* ---- Calls ---- */

/* Within a schema, an object with empty "properties" is free-form. As a tool's parameters it says that there are none.
 */
static bool takes_nothing(const json_t *schema) {
    static const char *const idle[] = {"properties", "title", "description", "$schema"};
    const json_t *properties = json_object_get(schema, "properties"), *required = json_object_get(schema, "required");
    size_t seen = json_read_equals(json_object_get(schema, "type"), "object");
    seen += json_is_array(required) && !json_array_size(required);
    for (size_t i = 0; i < COUNT_OF(idle); i++) seen += json_object_get(schema, idle[i]) != NULL;
    bool lists_none = json_is_object(properties) && !json_object_size(properties);
    return !json_object_size(schema) || (lists_none && seen == json_object_size(schema));
}

static grammar_part arguments(plan *p, const char *name, const json_t *function) {
    char path[320];
    snprintf(path, sizeof path, "tools.%s.parameters", name);
    grammar_schema tool = {.schema = json_read_member(function, "parameters"),
                           .path = path,
                           .lenient = !json_is_true(json_object_get(function, "strict")),
                           .object_only = true};
    bool xml = p->shape->calls.form == CALL_FORM_XML;
    if (takes_nothing(tool.schema)) return say(p, xml ? "" : "{}");
    return xml ? xml_arguments(p, &tool) : grammar_json(p->b, &tool);
}

/* From the first call's name to the end of the reply. */
static grammar_part calls_from_name(plan *p) {
    part_list tools = {0};
    const char *name;
    json_t *function;
    json_object_foreach(p->shape->tools.callable, name, function) {
        push(p, &tools,
             GRAMMAR_SEQUENCE(p->b, say(p, name), say(p, p->spelling->after_name), arguments(p, name, function)));
    }
    grammar_part call = GRAMMAR_SEQUENCE(p->b, join(p, &tools, grammar_choice), say(p, p->spelling->closing));
    const call_style *style = &p->shape->calls;
    grammar_part end = *style->after ? grammar_optional(p->b, say(p, style->after)) : say(p, "");
    if (!p->spelling->tagged || !p->shape->tools.parallel) return GRAMMAR_SEQUENCE(p->b, call, end);
    grammar_part another = GRAMMAR_SEQUENCE(p->b, say(p, style->between), say(p, p->spelling->openings[0]), call);
    return GRAMMAR_SEQUENCE(p->b, call, grammar_repeat(p->b, another), end);
}

/* Returns how many there are. `calls` is unused if they are banned. */
static size_t call_triggers(const plan *p, grammar_part calls, grammar_trigger *out) {
    const char *const *openings = p->spelling->openings;
    bool banned = p->shape->tools.use == TOOLS_BANNED;
    size_t count = 0;
    if (p->shape->tools.use == TOOLS_ABSENT) return 0;
    if (p->spelling->tagged) {
        grammar_part then = GRAMMAR_SEQUENCE(p->b, say(p, openings[0] + strlen(CALL_OPEN)), calls);
        out[count++] = (grammar_trigger){CALL_OPEN, then, .banned = banned};
    }
    for (; !p->spelling->tagged && openings[count]; count++)
        out[count] = (grammar_trigger){openings[count], calls, .banned = banned, .at_start = true};
    return count;
}

/* ---- The reply ---- */

static grammar_part thought(const plan *p, uint32_t budget) {
    return grammar_thought(p->b, REASONING_CLOSE, budget, "\n" REASONING_CLOSE);
}

/* Words, which may open with reasoning and may turn into calls. */
static grammar_part free_reply(const plan *p, grammar_part calls, uint32_t budget) {
    grammar_trigger triggers[MAX_OPENINGS + 1];
    size_t count = call_triggers(p, calls, triggers);
    grammar_part words = grammar_free_text(p->b, triggers, count, true);
    if (p->shape->thinking == THINKING_NEVER) return words;
    grammar_part after_opening = GRAMMAR_SEQUENCE(p->b, thought(p, budget), words);
    if (p->shape->thinking == THINKING_OPEN) return after_opening;
    triggers[count] = (grammar_trigger){REASONING_OPEN, after_opening, .at_start = true};
    return grammar_free_text(p->b, triggers, count + 1, true);
}

/* Calls or JSON, perhaps after reasoning. Templates differ in the newlines between the two, so the model chooses. */
static grammar_part fixed_reply(const plan *p, grammar_part calls, const content_rule *content, uint32_t budget) {
    tool_use use = p->shape->tools.use;
    grammar_part answers[2];
    size_t count = 0;
    if (use == TOOLS_OPTIONAL || use == TOOLS_REQUIRED)
        answers[count++] = GRAMMAR_SEQUENCE(p->b, say(p, p->spelling->openings[0]), calls);
    if (use != TOOLS_REQUIRED)
        answers[count++] =
            content->gbnf.length
                ? grammar_gbnf(p->b, content->gbnf)
                : grammar_json(p->b, &(grammar_schema){.schema = content->schema, .path = "json_schema"});
    grammar_part answer = grammar_choice(p->b, answers, count);

    thinking_state thinking = p->shape->thinking;
    if (thinking != THINKING_OPEN && (thinking != THINKING_POSSIBLE || !budget)) return answer;
    grammar_part gap = GRAMMAR_CHOICE(p->b, say(p, ""), say(p, "\n"), say(p, "\n\n"));
    grammar_part after_opening = GRAMMAR_SEQUENCE(p->b, thought(p, budget), gap, answer);
    if (thinking == THINKING_OPEN) return after_opening;
    return GRAMMAR_CHOICE(p->b, GRAMMAR_SEQUENCE(p->b, say(p, REASONING_OPEN), after_opening), answer);
}

pl_status chat_constraint_compile(const reply_shape *shape, const content_rule *content, uint32_t reasoning_budget,
                                  grammar_vocab *vocab, grammar **out, pl_error *error) {
    *out = NULL;
    uint32_t budget = shape->thinking_off ? 0 : reasoning_budget;
    bool may_think = shape->thinking == THINKING_POSSIBLE || shape->thinking == THINKING_OPEN;
    bool has_rule = content->schema || content->gbnf.length;
    if (!has_rule && shape->tools.use == TOOLS_ABSENT && !(may_think && budget != PL_NO_LIMIT)) return PL_OK;

    plan p = {.b = grammar_builder_create(vocab),
              .shape = shape,
              .spelling = call_spelling_of(shape->calls.form),
              .parameter_name = json_pack("{ssss}", "type", "string", "pattern", "^[A-Za-z0-9_.-]{1,64}$"),
              .error = error};
    note_allocation(&p, p.b && p.parameter_name);
    if (p.status == PL_OK) {
        grammar_part calls = shape->tools.callable ? calls_from_name(&p) : say(&p, "");
        grammar_part root = has_rule || shape->tools.use == TOOLS_REQUIRED ? fixed_reply(&p, calls, content, budget)
                                                                           : free_reply(&p, calls, budget);
        if (p.status == PL_OK) p.status = grammar_compile(p.b, root, out, error);
    }
    json_decref(p.parameter_name);
    if (p.b) grammar_builder_destroy(p.b);
    return p.status;
}
