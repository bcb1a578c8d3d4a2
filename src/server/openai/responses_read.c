#include "server/openai/responses_read.h"

#include <string.h>

#include "base/json_node.h"
#include "base/mem.h"
#include "server/common/foreign.h"
#include "server/common/transcript.h"

static const route_fields accepted = {.is_chat = true, .in_request = "input instructions", .in_tool = "parameters"};

/* The model knows a tool in a namespace as NAMESPACE.NAME. The result is the caller's. */
static json_t *full_name(const json_t *space, const fields *f) {
    json_t *name = fields_need(f, "name", FIELD_STRING);
    return name && space ? json_sprintf("%s.%s", json_string_value(space), json_string_value(name)) : json_incref(name);
}

static json_t *name_in(const fields *f) {
    return full_name(fields_get(f, "namespace", FIELD_STRING), f);
}

/* ---- Input ---- */

static void read_content(transcript *t, const fields *f, const char *name, const char *role) {
    json_t *content = fields_need(f, name, FIELD_STRING | FIELD_ARRAY);
    if (json_is_string(content)) transcript_add_text(t, role, content);
    fields part;
    for (size_t i = 0; fields_item(f, name, i, &part); i++) {
        if (strcmp(role, "tool") == 0 && json_read_equals(json_object_get(part.object, "type"), "input_image")) {
            transcript_add_picture(t);
            continue;
        }
        const char *type = fields_word(&part, "type", "input_text output_text text refusal", "text");
        transcript_add_text(t, role, fields_need(&part, strcmp(type, "refusal") ? "text" : "refusal", FIELD_STRING));
    }
}

/* Encrypted reasoning is another server's, and says nothing here. */
static void read_reasoning(transcript *t, const fields *item) {
    const char *name = json_array_size(fields_get(item, "content", FIELD_ARRAY)) ? "content" : "summary";
    buf text = {0};
    fields part;
    for (size_t i = 0; fields_item(item, name, i, &part); i++) {
        pl_string words = fields_text(fields_need(&part, "text", FIELD_STRING));
        if (i) buf_putc(&text, '\n');
        buf_append(&text, words.data, words.length);
    }
    if (text.length || text.failed) {
        json_t *reasoning = text.failed ? NULL : json_stringn_nocheck(text.data, text.length);
        transcript_add_reasoning(t, reasoning);
        json_decref(reasoning);
    }
    buf_free(&text);
}

static void read_call(transcript *t, const fields *item, bool custom) {
    json_t *id = fields_need(item, "call_id", FIELD_STRING), *name = name_in(item);
    json_t *arguments = custom ? json_pack("{sO}", "input", fields_need(item, "input", FIELD_STRING))
                               : json_incref(fields_need(item, "arguments", FIELD_STRING));
    transcript_add_call(t, id, name, arguments);
    json_decref(name);
    json_decref(arguments);
}

static void read_item(transcript *t, const fields *item) {
    const char *type = fields_word(
        item, "type", "message reasoning function_call function_call_output custom_tool_call custom_tool_call_output",
        "message");
    if (strcmp(type, "message") == 0) {
        foreign_refuse(item, &accepted, FOREIGN_MESSAGE);
        fields_need(item, "role", FIELD_STRING);
        read_content(t, item, "content", fields_word(item, "role", "user assistant system developer", ""));
    } else if (strcmp(type, "reasoning") == 0) {
        read_reasoning(t, item);
    } else if (strstr(type, "_output")) {
        transcript_add_result(t, fields_need(item, "call_id", FIELD_STRING));
        read_content(t, item, "output", "tool");
    } else {
        read_call(t, item, strcmp(type, "custom_tool_call") == 0);
    }
}

static void read_input(transcript *t, const fields *f) {
    json_t *instructions = fields_get(f, "instructions", FIELD_STRING);
    json_t *input = fields_get(f, "input", FIELD_STRING | FIELD_ARRAY);
    if (!json_is_string(input) && !json_array_size(input))
        refuse_field(f->refusal, "input", "is required, as text or at least one item");
    if (json_string_length(instructions)) transcript_add_text(t, "system", instructions);
    if (json_is_string(input)) transcript_add_text(t, "user", input);
    fields item;
    for (size_t i = 0; fields_item(f, "input", i, &item); i++) read_item(t, &item);
}

/* ---- Tools ---- */

/* To the model it is a function of one string. Its grammar, if it has one, is described. A regular expression is
 * also that string's pattern; Lark cannot be enforced. */
static void add_custom_tool(transcript *t, const fields *tool, json_t *name) {
    fields format = fields_object(tool, "format");
    const char *definition = fields_string(&format, "definition", NULL);
    json_t *description = definition ? json_sprintf("%s\nThe input must follow this %s grammar:\n%s",
                                                    fields_string(tool, "description", ""),
                                                    fields_string(&format, "syntax", ""), definition)
                                     : NULL;
    bool is_regex = definition && json_read_equals(json_object_get(format.object, "syntax"), "regex");
    json_t *pattern = is_regex ? json_sprintf("^(?:%s)$", definition) : NULL;
    json_t *parameters = json_pack("{sss{s{sssO*}}s[s]}", "type", "object", "properties", "input", "type", "string",
                                   "pattern", pattern, "required", "input");
    refuse_unless_allocated(t->refusal, parameters && (description || !definition) && (pattern || !is_regex));
    json_decref(pattern);
    transcript_add_tool(t, tool, name, parameters, description);
    if (is_regex) transcript_make_tool_strict(t);
    if (definition && !is_regex) t->warnings |= WARN_LARK;
    json_decref(parameters);
    json_decref(description);
}

static void read_tools(transcript *t, query *q, const fields *f, json_t *space, const service *s) {
    fields_get(f, "tools", FIELD_ARRAY);
    fields tool;
    for (size_t i = 0; fields_item(f, "tools", i, &tool); i++) {
        const json_t *type = fields_need(&tool, "type", FIELD_STRING);
        bool custom = json_read_equals(type, "custom");
        if (json_read_equals(type, "namespace") && !space) {
            read_tools(t, q, &tool, fields_need(&tool, "name", FIELD_STRING), s);
        } else if (custom || json_read_equals(type, "function")) {
            foreign_refuse(&tool, &accepted, FOREIGN_TOOL);
            json_t *name = full_name(space, &tool);
            if (custom)
                add_custom_tool(t, &tool, name);
            else
                transcript_add_tool(t, &tool, name, fields_get(&tool, "parameters", FIELD_OBJECT), NULL);
            json_t *origin = json_pack("{sOsO*sb}", "name", json_object_get(tool.object, "name"), "namespace", space,
                                       "custom", custom);
            json_t *origins = json_object_get(q->notes, "tools");
            refuse_unless_allocated(t->refusal, !json_object_set_new(origins, json_string_value(name), origin));
            json_decref(name);
        } else if (type) {
            transcript_leave_out_tool(t, s, json_string_value(type));
        }
    }
}

static json_t *chosen_tool(const fields *choice) {
    fields_word(choice, "type", "function custom", "");
    return json_pack("{s{so}}", "function", "name", name_in(choice));
}

static json_t *read_choice(const fields *f) {
    json_t *given = fields_get(f, "tool_choice", FIELD_STRING | FIELD_OBJECT);
    if (!json_is_object(given)) return json_string(fields_word(f, "tool_choice", "auto none required", "auto"));
    fields choice = fields_object(f, "tool_choice"), tool;
    if (!json_read_equals(json_object_get(given, "type"), "allowed_tools")) return chosen_tool(&choice);
    json_t *tools = json_array();
    fields_need(&choice, "tools", FIELD_ARRAY);
    for (size_t i = 0; fields_item(&choice, "tools", i, &tool); i++)
        refuse_unless_allocated(f->refusal, json_array_append_new(tools, chosen_tool(&tool)) == 0);
    return json_pack("{sss{ssso}}", "type", "allowed_tools", "allowed_tools", "mode",
                     fields_word(&choice, "mode", "auto required", "auto"), "tools", tools);
}

/* ---- The rest ---- */

static void refuse_extras(const query *q, const fields *f) {
    const json_t *included = fields_get(f, "include", FIELD_ARRAY);
    for (size_t i = 0; i < json_array_size(included); i++)
        if (json_read_equals(json_array_get(included, i), "message.output_text.logprobs"))
            refuse_field(f->refusal, "include", "cannot ask for logprobs on this route; use /v1/chat/completions");
    if (q->n > 1) refuse_field(f->refusal, "n", "must be 1 on this route");
}

/* A response repeats these members of its request, and clients fail without some of them. Each is listed with the value
 * that it has when absent. They are kept as text, which takes less memory than the tree of a long list of tools. */
static json_t *copy_settings(const fields *f) {
    static const char *const members[][2] = {
        {"instructions", "null"},    {"max_output_tokens", "null"},
        {"metadata", "{}"},          {"parallel_tool_calls", "true"},
        {"reasoning", "null"},       {"text", "{\"format\":{\"type\":\"text\"}}"},
        {"tool_choice", "\"auto\""}, {"tools", "[]"},
        {"temperature", "null"},     {"top_p", "null"},
    };
    json_t *settings = json_object();
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const json_t *value = json_read_member(f->object, members[i][0]);
        buf text = {0};
        if (value)
            json_write_value(&text, value);
        else
            buf_puts(&text, members[i][1]);
        settings = node_set(settings, members[i][0], node_take_verbatim(&text));
    }
    return settings;
}

json_t *responses_settings(const query *q) {
    return json_object_get(q->notes, "settings");
}

const json_t *responses_tool(const query *q, const char *name) {
    return json_object_get(json_object_get(q->notes, "tools"), name);
}

void responses_read_request(query *q, const fields *f, const service *s) {
    refuse_extras(q, f);
    q->notes = json_pack("{so s{}}", "settings", copy_settings(f), "tools");
    refuse_unless_allocated(f->refusal, q->notes);

    transcript t = transcript_start(f->refusal);
    read_input(&t, f);
    read_tools(&t, q, f, NULL, s);
    transcript_set(&t, "tool_choice", read_choice(f));
    transcript_set(&t, "parallel_tool_calls", json_boolean(fields_bool(f, "parallel_tool_calls", true)));
    transcript_finish(&t, q, f, s);
    foreign_refuse(f, &accepted, FOREIGN_PROMPT);
    foreign_refuse(f, &accepted, FOREIGN_REPLY);
}
