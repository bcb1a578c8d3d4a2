#include "chat/call_grammar.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "chat/parameters.h"
#include "grammar/parts.h"

/* ---- Arguments that are written one by one ---- */

/* Parameters are written one by one, so what ties them together cannot be enforced. */
static void refuse_joint_keywords(grammar_builder *b, const json_t *schema, const char *path, bool follows_ref) {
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
    for (size_t i = follows_ref; i < COUNT_OF(keywords); i++)
        if (json_object_get(schema, keywords[i]))
            builder_fail(b, PL_ERR_INVALID, "%s.%s: cannot be enforced in this model's form of calls", path,
                         keywords[i]);
}

static bool holds(const char *key, const char *marker) {
    return marker_find(marker, text_from(key), true, &(size_t){0}, &(size_t){0}) == MARKER_MATCHES;
}

/* A NULL key is any that is not among those of `listed`. */
static grammar_part parameter(grammar_builder *b, const reply_format *format, const grammar_schema *tool,
                              const char *key, json_t *listed) {
    const parameter_markers *markers = &format->parameters;
    char path[sizeof b->error.message];
    snprintf(path, sizeof path, "%s.%s%.100s", tool->path, key ? "properties." : "additionalProperties",
             key ? key : "");
    if (key && (holds(key, markers->named) || holds(key, markers->named_text)))
        builder_fail(b, PL_ERR_INVALID, "%s: this model's form of calls cannot write that name", path);
    grammar_schema value = *tool;
    value.schema = parameter_schema(tool->schema, text_from(key ? key : ""));
    value.root = tool->schema;
    value.path = path;
    value.object_only = false;
    /* A raw value that reads as a number, an array or an object may have passed only as a string. */
    unsigned kinds = parameter_kinds(value.schema, value.root);
    if (markers->close && value.schema && kinds & VALUE_TEXT && kinds & (VALUE_NUMBER | VALUE_ARRAY | VALUE_OBJECT))
        grammar_add_check(b, value.schema, grammar_json(b, &value));
    grammar_part named = grammar_marker(b, markers->named);
    if (markers->named_text) named = GRAMMAR_CHOICE(b, grammar_marker(b, markers->named_text), named);
    return GRAMMAR_SEQUENCE(
        b, grammar_marker(b, markers->open),
        key ? part_bytes(b, text_from(key)) : grammar_bare_key(b, markers->close ? "<>\"" : " =,()'\"", listed), named,
        markers->close ? grammar_bare_value(b, &value, markers->close) : grammar_json(b, &value),
        grammar_marker(b, markers->after));
}

/* Each parameter's name, with whether it is required. The result is the caller's. */
static json_t *list_parameters(grammar_builder *b, const json_t *list) {
    json_t *properties = json_object_get(list, "properties"), *names = json_object(), *item;
    bool failed = !names;
    const char *key;
    json_object_foreach(properties, key, item) failed |= json_object_set_new(names, key, json_false()) != 0;
    size_t i;
    json_array_foreach(json_object_get(list, "required"), i, item) {
        if (json_is_string(item)) failed |= json_object_set_new(names, json_string_value(item), json_true()) != 0;
    }
    b->terms.out_of_memory |= failed;
    return names;
}

static grammar_part parameters(grammar_builder *b, const reply_format *format, const grammar_schema *tool) {
    const json_t *list = parameter_list(tool->schema), *others = json_read_member(list, "additionalProperties");
    if (!tool->lenient && list != tool->schema) refuse_joint_keywords(b, tool->schema, tool->path, true);
    if (!tool->lenient) refuse_joint_keywords(b, list, tool->path, false);
    json_t *names = list_parameters(b, list), *is_required;
    grammar_member *members = mem_alloc(json_object_size(names), sizeof *members);
    b->terms.out_of_memory |= !members;
    size_t count = 0;
    const char *key;
    json_object_foreach(names, key, is_required) {
        bool is_banned = !json_is_true(is_required) && json_is_false(parameter_schema(tool->schema, text_from(key)));
        if (members && !is_banned)
            members[count++] = (grammar_member){parameter(b, format, tool, key, NULL), json_is_true(is_required)};
    }
    bool is_open = others ? !json_is_false(others) : !json_object_get(list, "properties");
    grammar_part other = is_open ? parameter(b, format, tool, NULL, names) : PART_NOTHING;
    grammar_part made = grammar_members(b, members, count, is_open ? &other : NULL,
                                        grammar_marker(b, format->parameters.between), tool->lenient);
    mem_free(members);
    json_decref(names);
    return made;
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

static grammar_part arguments(grammar_builder *b, const reply_format *format, const char *name,
                              const json_t *function) {
    char path[320];
    snprintf(path, sizeof path, "tools.%s.parameters", name);
    grammar_schema tool = {.schema = json_read_member(function, "parameters"),
                           .path = path,
                           .lenient = !json_is_true(json_object_get(function, "strict")),
                           .object_only = true,
                           .python = format->literals.python,
                           .raw_quote = format->literals.raw_quote};
    if (format->parameters.named) return takes_nothing(tool.schema) ? PART_EMPTY : parameters(b, format, &tool);
    if (!takes_nothing(tool.schema)) return grammar_json(b, &tool);
    return GRAMMAR_SEQUENCE(b, grammar_literal(b, "{"), grammar_space(b), grammar_literal(b, "}"));
}

grammar_part call_grammar_from_name(grammar_builder *b, const reply_shape *shape) {
    const call_markers *markers = &shape->format->calls;
    grammar_part named = grammar_marker(b, markers->named);
    words tools = {0};
    const char *name;
    json_t *function;
    json_object_foreach(shape->tools.callable, name, function) {
        words_push(&tools, GRAMMAR_SEQUENCE(b, part_bytes(b, text_from(name)), named,
                                            arguments(b, shape->format, name, function)));
    }
    grammar_part call = GRAMMAR_SEQUENCE(b, part_any_of(b, &tools), grammar_marker(b, markers->tail)),
                 more = PART_EMPTY;
    if (markers->next && shape->tools.parallel)
        more = grammar_repeat(b, GRAMMAR_SEQUENCE(b, grammar_marker(b, markers->next), call));
    return GRAMMAR_SEQUENCE(b, call, more, grammar_marker(b, markers->close));
}
