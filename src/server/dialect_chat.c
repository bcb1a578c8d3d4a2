#include "server/dialects.h"

enum { LOGPROBS };

static void leave_out_hosted_tool(const service *s, const char *type) {
    notice_send(&s->config->log, "left out the tool '%.60s', which only its provider can run", type);
}

static void read_tools(const fields *f, const service *s) {
    const json_t *tools = fields_get(f, "tools", FIELD_ARRAY);
    const char *hosted = NULL;
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *type = json_object_get(json_array_get(tools, i), "type");
        if (!json_is_string(type))
            refuse_field(f->refusal, "tools", "must hold objects that each have a type");
        else if (json_read_equals(type, "function") || json_read_equals(type, "custom"))
            refuse_field(f->refusal, "tools", "cannot be honoured: tool calls are not supported");
        else
            hosted = json_string_value(type);
    }
    if (fields_get(f, "web_search_options", FIELD_OBJECT)) hosted = "web_search";
    if (hosted) leave_out_hosted_tool(s, hosted);

    if (json_array_size(fields_get(f, "functions", FIELD_ARRAY)))
        refuse_field(f->refusal, "functions", "cannot be honoured: tool calls are not supported");
    static const char *const choices[] = {"tool_choice", "function_call"};
    for (size_t i = 0; i < 2; i++) {
        const json_t *choice = fields_get(f, choices[i], FIELD_STRING | FIELD_OBJECT);
        if (choice && !json_read_equals(choice, "none") && !json_read_equals(choice, "auto"))
            refuse_field(f->refusal, choices[i], "must be \"none\" or \"auto\": tool calls are not supported");
    }
    fields_get(f, "parallel_tool_calls", FIELD_BOOL);
}

static void refuse_other_media(const fields *f) {
    const json_t *modalities = fields_get(f, "modalities", FIELD_ARRAY);
    for (size_t i = 0; i < json_array_size(modalities); i++)
        if (!json_read_equals(json_array_get(modalities, i), "text"))
            refuse_field(f->refusal, "modalities", "may hold only \"text\"");
    if (json_read_member(f->object, "audio")) refuse_field(f->refusal, "audio", "is not supported; leave it out");
}

static void check_reasoning_format(const fields *f) {
    const json_t *format = fields_get(f, "reasoning_format", FIELD_STRING);
    if (format && !json_read_equals(format, "auto") && !json_read_equals(format, "deepseek"))
        refuse_field(f->refusal, "reasoning_format",
                     "must be \"auto\" or \"deepseek\": reasoning comes as reasoning_content");
}

static void read_request(query *q, const fields *f, const service *s) {
    read_tools(f, s);
    refuse_other_media(f);
    check_reasoning_format(f);
    q->options.logprobs = fields_bool(f, "logprobs", false);
    q->options.top_logprobs = (uint32_t)fields_integer(f, "top_logprobs", 0, QUERY_MAX_TOP_LOGPROBS, 0);
    if (q->options.top_logprobs && !q->options.logprobs)
        refuse_field(f->refusal, "top_logprobs", "needs 'logprobs' to be true");
    query_read_chat(q, f, s);
}

static void note_token(const reply *r, reply_choice *c, const pl_event *event) {
    if (r->query.options.logprobs)
        dialect_write_logprob(dialect_next_item(&c->columns[LOGPROBS]), r->service->engine, event);
}

static void write_logprobs(const reply *r, const reply_choice *c, buf *out) {
    if (!r->query.options.logprobs || (r->query.stream && !c->columns[LOGPROBS].length)) {
        buf_puts(out, ",\"logprobs\":null");
        return;
    }
    buf_puts(out, ",\"logprobs\":{\"refusal\":null");
    dialect_column_member(out, "content", &c->columns[LOGPROBS]);
    buf_putc(out, '}');
}

static void write_message(const reply *r, const reply_choice *c, buf *out) {
    buf_puts(out, ",\"message\":{\"role\":\"assistant\"");
    dialect_text_member(out, "content", dialect_text_of(&c->text));
    if (c->reasoning.length) dialect_text_member(out, "reasoning_content", dialect_text_of(&c->reasoning));
    buf_putc(out, '}');
    write_logprobs(r, c, out);
}

static void write_difference(const reply *r, const reply_choice *c, buf *out) {
    buf_puts(out, ",\"delta\":");
    size_t start = out->length;
    if (!c->opened) buf_puts(out, ",\"role\":\"assistant\"");
    if (c->text.length || !c->opened) dialect_text_member(out, "content", dialect_text_of(&c->text));
    if (c->reasoning.length) dialect_text_member(out, "reasoning_content", dialect_text_of(&c->reasoning));
    dialect_enclose(out, start);
    write_logprobs(r, c, out);
}

static const openai_shape whole = {"chat.completion", write_message};
static const openai_shape chunk = {"chat.completion.chunk", write_difference};

/* As from OpenAI, the role comes in a chunk of its own. */
static void write_delta(const reply *r, const reply_choice *c, buf *out) {
    if (!c->opened) openai_write_delta(&chunk, r, &(reply_choice){.index = c->index}, out);
    reply_choice opened = *c;
    opened.opened = true;
    if (reply_choice_has_news(c)) openai_write_delta(&chunk, r, &opened, out);
}

static void write_finish(const reply *r, const reply_choice *c, buf *out) {
    openai_write_finish(&chunk, r, c, out);
}

static void write_whole(const reply *r, buf *out) {
    openai_write_whole(&whole, r, out);
}

const dialect dialect_chat = {"chatcmpl-", read_request, note_token, write_delta, write_finish, write_whole};
