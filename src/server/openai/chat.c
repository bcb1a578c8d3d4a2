#include <inttypes.h>
#include <string.h>

#include "base/mem.h"
#include "server/common/dialects.h"
#include "server/common/foreign.h"
#include "server/common/transcript.h"

enum { LOGPROBS, CALL_DELTA };

static void read_tools(transcript *t, const fields *f, const service *s) {
    fields_get(f, "tools", FIELD_ARRAY);
    fields tool;
    for (size_t i = 0; fields_item(f, "tools", i, &tool); i++) {
        const char *type = fields_string(&tool, "type", "function");
        if (strcmp(type, "function") == 0) {
            fields_need(&tool, "function", FIELD_OBJECT);
            foreign_refuse(&tool, ROUTE_CHAT, FOREIGN_TOOL);
            refuse_unless_allocated(f->refusal, !json_array_append(json_object_get(t->chat, "tools"), tool.object));
        } else if (strcmp(type, "custom") == 0 || strcmp(type, "namespace") == 0) {
            fields_refuse(&tool, "type", "may be \"custom\" or \"namespace\" only on /v1/responses");
        } else {
            transcript_leave_out_tool(t, s, type);
        }
    }
}

void chat_read_prompt(query *q, const fields *f, const service *s) {
    static const struct {
        const char *name;
        unsigned kinds;
    } passed_on[] = {
        {"messages", FIELD_ARRAY}, {"tool_choice", FIELD_STRING | FIELD_OBJECT}, {"parallel_tool_calls", FIELD_BOOL}};
    transcript t = transcript_start(f->refusal);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        json_t *value = fields_get(f, passed_on[i].name, passed_on[i].kinds);
        if (value) transcript_set(&t, passed_on[i].name, json_incref(value));
    }
    if (!json_array_size(json_object_get(f->object, "messages")))
        refuse_field(f->refusal, "messages", "is required, with at least one message");
    fields message;
    for (size_t i = 0; fields_item(f, "messages", i, &message); i++)
        foreign_refuse(&message, ROUTE_CHAT, FOREIGN_MESSAGE);
    transcript_drop_billing_header(&t);
    read_tools(&t, f, s);
    transcript_finish(&t, q, f, s);
    foreign_refuse(f, ROUTE_CHAT, FOREIGN_PROMPT);
}

static void read_request(query *q, const fields *f, const service *s) {
    q->return_origins = fields_bool(f, "return_origins", false);
    q->options.logprobs = fields_bool(f, "logprobs", false);
    q->options.top_logprobs = (uint32_t)fields_integer(f, "top_logprobs", 0, QUERY_MAX_TOP_LOGPROBS, 0);
    if (q->options.top_logprobs && !q->options.logprobs)
        refuse_field(f->refusal, "top_logprobs", "needs 'logprobs' to be true");
    chat_read_prompt(q, f, s);
    foreign_refuse(f, ROUTE_CHAT, FOREIGN_REPLY);
}

static void note_token(const reply *r, reply_choice *c, const pl_event *event) {
    if (r->query.options.logprobs)
        dialect_write_logprob(column_next_item(&c->columns[LOGPROBS]), r->service->engine, event);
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

/* The members of a call, or of the delta that opens it. */
static void write_call(const block *call, pl_string arguments, buf *out) {
    buf_printf(out, "\"id\":\"call_%016" PRIx64 "\",\"type\":\"function\",\"function\":", call->id);
    size_t start = out->length;
    dialect_name_member(out, "name", call->name);
    dialect_text_member(out, "arguments", arguments);
    dialect_enclose(out, start);
}

static void write_message(const reply *r, const reply_choice *c, buf *out) {
    buf_puts(out, ",\"message\":{\"role\":\"assistant\"");
    bool called = false;
    for (size_t i = 0; i < c->blocks.count; i++) {
        const block *b = &c->blocks.items[i];
        if (b->kind != BLOCK_CALL) continue;
        buf_puts(out, called ? "},{" : ",\"tool_calls\":[{");
        write_call(b, dialect_text_of(&b->text), out);
        called = true;
    }
    if (called) buf_puts(out, "}]");
    if (called && !c->text.length)
        buf_puts(out, ",\"content\":null");
    else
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
    if (c->columns[CALL_DELTA].length) dialect_column_member(out, "tool_calls", &c->columns[CALL_DELTA]);
    dialect_enclose(out, start);
    write_logprobs(r, c, out);
}

static const openai_shape whole = {"chat.completion", write_message};
static const openai_shape chunk = {"chat.completion.chunk", write_difference};

/* Clients mishandle two deltas of one call in the same chunk, so each has its own. */
static void write_call_delta(const reply *r, const reply_choice *c, const block_step *step, buf *out) {
    reply_choice only_call = {.index = c->index, .opened = true};
    buf *delta = &only_call.columns[CALL_DELTA];
    buf_printf(delta, "{\"index\":%u,", step->block->call_index);
    if (step->kind == STEP_OPEN) {
        write_call(step->block, (pl_string){"", 0}, delta);
    } else {
        buf_puts(delta, "\"function\":{\"arguments\":");
        json_write_string(delta, step->text.data, step->text.length);
        buf_putc(delta, '}');
    }
    buf_putc(delta, '}');
    out->failed |= delta->failed;
    openai_write_delta(&chunk, r, &only_call, out);
    buf_free(delta);
}

/* As from OpenAI, the role comes in a chunk of its own. */
static void write_delta(const reply *r, reply_choice *c, buf *out) {
    if (!c->opened) openai_write_delta(&chunk, r, &(reply_choice){.index = c->index}, out);
    c->opened = true;
    if (reply_choice_has_news(c)) openai_write_delta(&chunk, r, c, out);
    for (block_step step; blocks_next_step(&c->blocks, c->done, &step);)
        if (step.block->kind == BLOCK_CALL && step.kind != STEP_CLOSE) write_call_delta(r, c, &step, out);
}

static void write_finish(const reply *r, reply_choice *c, buf *out) {
    openai_write_finish(&chunk, r, c, out);
}

static void write_whole(const reply *r, buf *out) {
    openai_write_whole(&whole, r, out);
}

const dialect dialect_chat = {
    .id_prefix = "chatcmpl-",
    .read = read_request,
    .note_token = note_token,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_whole = write_whole,
};
