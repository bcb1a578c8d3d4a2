#include "server/anthropic/messages_read.h"

#include <string.h>

#include "server/common/foreign.h"
#include "server/common/transcript.h"

static const route_fields accepted = {
    .is_chat = true,
    .in_request = "prompt system context_management",
    .in_tool = "input_schema function.input_schema parameters",
};

static void read_content(transcript *t, const fields *f, const char *name, const char *role);

static void read_result(transcript *t, const fields *result) {
    transcript_add_result(t, fields_need(result, "tool_use_id", FIELD_STRING));
    if (fields_bool(result, "is_error", false)) {
        json_t *warning = json_string("Error:");
        transcript_add_text(t, "tool", warning);
        json_decref(warning);
    }
    read_content(t, result, "content", "tool");
}

static void read_block(transcript *t, const fields *b, const char *role) {
    const char *types = !strcmp(role, "assistant") ? "text thinking redacted_thinking tool_use"
                        : !strcmp(role, "user")    ? "text tool_result"
                        : !strcmp(role, "tool")    ? "text image"
                                                   : "text";
    fields_need(b, "type", FIELD_STRING);
    const char *type = fields_word(b, "type", types, "");
    if (strcmp(type, "text") == 0) {
        transcript_add_text(t, role, fields_need(b, "text", FIELD_STRING));
    } else if (strcmp(type, "thinking") == 0) {
        transcript_add_reasoning(t, fields_need(b, "thinking", FIELD_STRING));
    } else if (strcmp(type, "tool_use") == 0) {
        json_t *id = fields_need(b, "id", FIELD_STRING), *name = fields_need(b, "name", FIELD_STRING);
        transcript_add_call(t, id, name, fields_need(b, "input", FIELD_OBJECT));
    } else if (strcmp(type, "tool_result") == 0) {
        read_result(t, b);
    } else if (strcmp(type, "image") == 0) {
        transcript_add_picture(t);
    }
}

static void read_content(transcript *t, const fields *f, const char *name, const char *role) {
    json_t *content = fields_get(f, name, FIELD_STRING | FIELD_ARRAY);
    if (json_is_string(content)) transcript_add_text(t, role, content);
    fields b;
    for (size_t i = 0; fields_item(f, name, i, &b); i++) read_block(t, &b, role);
}

static void read_messages(transcript *t, const fields *f) {
    if (!json_array_size(fields_get(f, "messages", FIELD_ARRAY)))
        refuse_field(f->refusal, "messages", "is required, with at least one message");
    fields message;
    for (size_t i = 0; fields_item(f, "messages", i, &message); i++) {
        foreign_refuse(&message, &accepted, FOREIGN_MESSAGE);
        fields_need(&message, "role", FIELD_STRING);
        fields_need(&message, "content", FIELD_STRING | FIELD_ARRAY);
        read_content(t, &message, "content", fields_word(&message, "role", "user assistant system", ""));
    }
    transcript_continue_reply(t);
}

/* Templates have no place for a tool's examples but its description. NULL if it has none. */
static json_t *describe_with_examples(const fields *tool) {
    const json_t *examples = fields_get(tool, "input_examples", FIELD_ARRAY);
    if (!json_array_size(examples)) return NULL;
    pl_string own = fields_text(fields_get(tool, "description", FIELD_STRING));
    buf text = {0};
    buf_append(&text, own.data, own.length);
    buf_printf(&text, "%sExamples of its input: ", own.length ? "\n" : "");
    json_write_spaced(&text, examples);
    json_t *description = text.failed ? NULL : json_stringn_nocheck(text.data, text.length);
    refuse_unless_allocated(tool->refusal, description);
    buf_free(&text);
    return description;
}

static void read_tools(transcript *t, const fields *f, const service *s) {
    fields_get(f, "tools", FIELD_ARRAY);
    fields tool;
    for (size_t i = 0; fields_item(f, "tools", i, &tool); i++) {
        const char *type = fields_string(&tool, "type", "custom");
        foreign_refuse(&tool, &accepted, FOREIGN_TOOL);
        if (strcmp(type, "function") == 0)
            fields_refuse(&tool, "type", "is OpenAI's; here a tool has 'input_schema' and no type");
        if (strcmp(type, "custom") != 0) {
            transcript_leave_out_tool(t, s, type);
            continue;
        }
        json_t *name = fields_need(&tool, "name", FIELD_STRING);
        json_t *description = describe_with_examples(&tool);
        transcript_add_tool(t, &tool, name, fields_need(&tool, "input_schema", FIELD_OBJECT), description);
        json_decref(description);
    }

    fields choice = fields_object(f, "tool_choice");
    const char *type = fields_word(&choice, "type", "auto any tool none", "auto");
    if (strcmp(type, "tool") == 0)
        transcript_choose_tool(t, fields_need(&choice, "name", FIELD_STRING));
    else
        transcript_set(t, "tool_choice", json_string(strcmp(type, "any") == 0 ? "required" : type));
    bool one_at_a_time = fields_bool(&choice, "disable_parallel_tool_use", false);
    transcript_set(t, "parallel_tool_calls",
                   json_boolean(fields_bool(f, "parallel_tool_calls", true) && !one_at_a_time));
}

/* Claude Code asks in every request for a way to treat earlier reasoning, which here is the template's to decide. */
static void refuse_context_edits(const fields *f) {
    fields management = fields_object(f, "context_management"), edit;
    for (size_t i = 0; fields_item(&management, "edits", i, &edit); i++)
        if (!text_starts_with(text_from(fields_string(&edit, "type", "")), text_from("clear_thinking")))
            fields_refuse(&edit, "type", "is not supported; send only what the model is to see");
}

void messages_read_prompt(query *q, const fields *f, const service *s) {
    transcript t = transcript_start(f->refusal);
    read_content(&t, f, "system", "system");
    read_messages(&t, f);
    read_tools(&t, f, s);
    transcript_finish(&t, q, f, s);
    refuse_context_edits(f);
    foreign_refuse(f, &accepted, FOREIGN_PROMPT);
}

void messages_read_request(query *q, const fields *f, const service *s) {
    if (q->n > 1) refuse_field(f->refusal, "n", "must be 1 on this route");
    messages_read_prompt(q, f, s);
    foreign_refuse(f, &accepted, FOREIGN_REPLY);
}
