#include "server/common/transcript.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "options/request.h"

transcript transcript_start(refusal *r) {
    transcript t = {.chat = json_pack("{s[]s[]}", "messages", "tools"), .refusal = r};
    refuse_unless_allocated(r, t.chat);
    return t;
}

static void set(transcript *t, json_t *object, const char *key, json_t *value) {
    refuse_unless_allocated(t->refusal, json_object_set_new(object, key, value) == 0);
}

static void append(transcript *t, json_t *object, const char *key, json_t *item) {
    if (!json_object_get(object, key)) set(t, object, key, json_array());
    refuse_unless_allocated(t->refusal, json_array_append_new(json_object_get(object, key), item) == 0);
}

void transcript_set(transcript *t, const char *key, json_t *value) {
    set(t, t->chat, key, value);
}

/* ---- Messages ---- */

static json_t *last_message(const transcript *t) {
    const json_t *messages = json_object_get(t->chat, "messages");
    return json_array_get(messages, json_array_size(messages) - 1);
}

static bool last_role_is(const transcript *t, const char *role) {
    return json_read_equals(json_object_get(last_message(t), "role"), role);
}

static json_t *start_message(transcript *t, const char *role) {
    append(t, t->chat, "messages", json_pack("{ss}", "role", role));
    return last_message(t);
}

static json_t *message_of(transcript *t, const char *role) {
    return last_role_is(t, role) ? last_message(t) : start_message(t, role);
}

static bool is_instruction(const char *role) {
    return role && (strcmp(role, "system") == 0 || strcmp(role, "developer") == 0);
}

/* Claude Code puts this line first in its system prompt, and proxies pass it on to the other routes. It differs in
 * every request, and would defeat the cache. */
static bool is_billing_header(const json_t *text) {
    return text_starts_with(fields_text(text), text_from("x-anthropic-billing-header:")) &&
           !strchr(json_string_value(text), '\n');
}

void transcript_drop_billing_header(transcript *t) {
    json_t *messages = json_object_get(t->chat, "messages"), *first = json_array_get(messages, 0);
    json_t *content = json_object_get(first, "content");
    const json_t *text = json_is_array(content) ? json_object_get(json_array_get(content, 0), "text") : content;
    if (is_instruction(json_string_value(json_object_get(first, "role"))) && is_billing_header(text))
        json_array_remove(json_array_size(content) > 1 ? content : messages, 0);
}

void transcript_add_text(transcript *t, const char *role, json_t *text) {
    if (is_instruction(role) && is_billing_header(text)) return;
    if (is_instruction(role)) role = !last_message(t) || last_role_is(t, "system") ? "system" : "developer";
    append(t, message_of(t, role), "content", json_pack("{sssO}", "type", "text", "text", text));
}

void transcript_add_reasoning(transcript *t, json_t *text) {
    json_t *message = message_of(t, "assistant");
    if (json_object_get(message, "reasoning_content")) message = start_message(t, "assistant");
    set(t, message, "reasoning_content", json_incref(text));
}

void transcript_add_call(transcript *t, json_t *id, json_t *name, json_t *arguments) {
    append(t, message_of(t, "assistant"), "tool_calls",
           json_pack("{sOsss{sOsO}}", "id", id, "type", "function", "function", "name", name, "arguments", arguments));
}

void transcript_add_result(transcript *t, json_t *id) {
    append(t, t->chat, "messages", json_pack("{sssOs[]}", "role", "tool", "tool_call_id", id, "content"));
}

void transcript_add_picture(transcript *t) {
    append(t, message_of(t, "tool"), "content", json_pack("{ss}", "type", "image_url"));
}

void transcript_continue_reply(transcript *t) {
    if (last_role_is(t, "assistant")) transcript_set(t, "continue_final_message", json_true());
}

/* ---- Tools ---- */

void transcript_add_tool(transcript *t, const fields *tool, json_t *name, json_t *parameters, json_t *description) {
    json_t *own = fields_get(tool, "description", FIELD_STRING), *strict = fields_get(tool, "strict", FIELD_BOOL);
    append(t, t->chat, "tools",
           json_pack("{sss{sOsO*sO*sO*}}", "type", "function", "function", "name", name, "description",
                     description ? description : own, "parameters", parameters, "strict",
                     json_is_true(strict) ? strict : NULL));
}

void transcript_make_tool_strict(transcript *t) {
    const json_t *tools = json_object_get(t->chat, "tools");
    set(t, json_object_get(json_array_get(tools, json_array_size(tools) - 1), "function"), "strict", json_true());
}

void transcript_choose_tool(transcript *t, json_t *name) {
    transcript_set(t, "tool_choice", json_pack("{sss{sO}}", "type", "function", "function", "name", name));
}

/* The type is the client's text, so the log names only the kinds that are known, with the date of their version. */
void transcript_leave_out_tool(transcript *t, const service *s, const char *type) {
    static const char *const kinds[] = {"web_search",       "web_fetch", "file_search",      "code_execution",
                                        "code_interpreter", "computer",  "image_generation", "mcp"};
    t->warnings |= WARN_PROVIDERS_TOOL;
    size_t i = 0;
    while (i < COUNT_OF(kinds) && strncmp(type, kinds[i], strlen(kinds[i])) != 0) i++;
    if (i == COUNT_OF(kinds)) {
        notice_send(&s->config->log, "left out a tool of a type that only its provider knows how to use");
        return;
    }
    size_t length = strlen(kinds[i]), version = strspn(type + length, "_0123456789");
    if (version == strlen("_20250305")) length += version;
    notice_send(&s->config->log, "left out the tool '%.*s', which only its provider knows how to use", (int)length,
                type);
}

/* ---- Reasoning ---- */

/* Clients mix the dialects' spellings freely, so each is taken on every route. -1 is no limit. */
static int64_t read_budget(const fields *f, int64_t budget) {
    const char *name;
    fields reasoning = fields_object(f, "reasoning"), thinking = fields_object(f, "thinking");
    for (size_t i = 0; (name = option_json_name(REQUEST_OPTION(reasoning_budget), i)); i++)
        budget = fields_integer(f, name, -1, INT32_MAX, budget);
    budget = fields_integer(&reasoning, "max_tokens", -1, INT32_MAX, budget);
    return fields_integer(&thinking, "budget_tokens", -1, INT32_MAX, budget);
}

static void read_thinking(transcript *t, query *q, const fields *f, json_t *variables) {
    fields reasoning = fields_object(f, "reasoning"), thinking = fields_object(f, "thinking");
    fields output = fields_object(f, "output_config");
    json_t *think = fields_get(f, "think", FIELD_BOOL | FIELD_STRING); /* Ollama's: a switch or a level */
    if (json_is_boolean(think)) set(t, variables, "enable_thinking", json_incref(think));
    const char *effort =
        fields_string(f, "reasoning_effort", fields_string(&output, "effort", json_string_value(think)));
    effort = fields_string(&reasoning, "effort", effort);
    const char *type = fields_word(&thinking, "type", "enabled adaptive between_tools disabled", NULL);
    int64_t budget = read_budget(f, q->options.reasoning_budget);
    q->options.reasoning_budget = budget > 0 ? (uint32_t)budget : PL_NO_LIMIT;

    bool no_effort = effort && strcmp(effort, "none") == 0;
    if (effort && !no_effort) set(t, variables, "reasoning_effort", json_string(effort));
    if (no_effort || budget == 0 || !fields_bool(&reasoning, "enabled", true) || (type && !strcmp(type, "disabled")))
        set(t, variables, "enable_thinking", json_false());
    else if ((type && !strcmp(type, "enabled")) || fields_bool(&reasoning, "enabled", false))
        set(t, variables, "enable_thinking", json_true());
}

/* At the top level it means what it does among the request's own variables. */
static void read_enable_thinking(transcript *t, const fields *f, const json_t *given, json_t *variables) {
    json_t *outer = fields_get(f, "enable_thinking", FIELD_BOOL);
    const json_t *inner = json_read_member(given, "enable_thinking");
    if (outer && inner && !json_equal(outer, inner))
        refuse_field(f->refusal, "enable_thinking", "contradicts 'chat_template_kwargs.enable_thinking'");
    if (outer) set(t, variables, "enable_thinking", json_incref(outer));
}

/* These too are taken on every route. */
static void read_switches(transcript *t, const fields *f) {
    static const char *const names[] = {"add_generation_prompt", "continue_final_message"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_t *value = fields_get(f, names[i], FIELD_BOOL);
        if (value) transcript_set(t, names[i], json_incref(value));
    }
}

/* An open model has no such setting, so it is asked in words, after the instructions at the start. */
static void read_verbosity(transcript *t, const fields *f) {
    fields text = fields_object(f, "text");
    const char *level =
        fields_word(&text, "verbosity", "low medium high", fields_word(f, "verbosity", "low medium high", "medium"));
    if (strcmp(level, "medium") == 0) return;
    json_t *messages = json_object_get(t->chat, "messages");
    size_t at = 0;
    while (json_read_equals(json_object_get(json_array_get(messages, at), "role"), "system") ||
           json_read_equals(json_object_get(json_array_get(messages, at), "role"), "developer"))
        at++;
    const char *words = strcmp(level, "low") == 0 ? "Keep your answers short." : "Answer in full detail.";
    json_t *message = json_pack("{ssss}", "role", "system", "content", words);
    refuse_unless_allocated(t->refusal, json_array_insert_new(messages, at, message) == 0);
}

/* The variables are the server's, then the reasoning settings, then the request's own. */
void transcript_finish(transcript *t, query *q, const fields *f, const service *s) {
    json_t *given = fields_get(f, "chat_template_kwargs", FIELD_OBJECT);
    json_t *variables = s->config->template_kwargs ? json_deep_copy(s->config->template_kwargs) : json_object();
    q->warnings = t->warnings;
    read_verbosity(t, f);
    read_switches(t, f);
    read_thinking(t, q, f, variables);
    if (given) refuse_unless_allocated(t->refusal, json_object_update(variables, given) == 0);
    read_enable_thinking(t, f, given, variables);
    transcript_set(t, "chat_template_kwargs", variables);
    if (query_make_prompts(q, 1, s, t->refusal)) {
        json_write_value(&q->prompts[0].chat, t->chat);
        refuse_unless_allocated(t->refusal, !q->prompts[0].chat.failed);
    }
    json_decref(t->chat);
}
