#include "server/openai/chat.h"

#include <string.h>

#include "base/mem.h"
#include "server/common/foreign.h"
#include "server/common/sse.h"
#include "server/common/transcript.h"
#include "server/openai/choices.h"
#include "server/openai/objects.h"

static const route_fields accepted = {
    .is_chat = true,
    .in_request = "prompt logprobs top_logprobs return_origins",
    .in_message = "tool_calls tool_call_id function_call reasoning_content reasoning thinking audio",
    .in_tool = "function",
};

enum { LOGPROBS }; /* in reply_choice.lists */

static const char CHUNK[] = "chat.completion.chunk";

/* ---- The request ---- */

static void read_tools(transcript *t, const fields *f, const service *s) {
    fields_get(f, "tools", FIELD_ARRAY);
    fields tool;
    for (size_t i = 0; fields_item(f, "tools", i, &tool); i++) {
        const char *type = fields_string(&tool, "type", "function");
        if (strcmp(type, "function") == 0) {
            fields_need(&tool, "function", FIELD_OBJECT);
            foreign_refuse(&tool, &accepted, FOREIGN_TOOL);
            refuse_unless_allocated(f->refusal, !json_array_append(json_object_get(t->chat, "tools"), tool.object));
        } else if (strcmp(type, "custom") == 0 || strcmp(type, "namespace") == 0) {
            fields_refuse(&tool, "type", "may be \"custom\" or \"namespace\" only on /v1/responses");
        } else {
            transcript_leave_out_tool(t, s, type);
        }
    }
}

void openai_chat_read_prompt(query *q, const fields *f, const service *s) {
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
        foreign_refuse(&message, &accepted, FOREIGN_MESSAGE);
    transcript_drop_billing_header(&t);
    read_tools(&t, f, s);
    transcript_finish(&t, q, f, s);
    foreign_refuse(f, &accepted, FOREIGN_PROMPT);
}

static void read_request(query *q, const fields *f, const service *s) {
    q->return_origins = fields_bool(f, "return_origins", false);
    q->options.logprobs = fields_bool(f, "logprobs", false);
    q->options.top_logprobs = (uint32_t)fields_integer(f, "top_logprobs", 0, QUERY_MAX_TOP_LOGPROBS, 0);
    if (q->options.top_logprobs && !q->options.logprobs)
        refuse_field(f->refusal, "top_logprobs", "needs 'logprobs' to be true");
    openai_chat_read_prompt(q, f, s);
    foreign_refuse(f, &accepted, FOREIGN_REPLY);
}

/* ---- The reply ---- */

static void note_token(const reply *r, reply_choice *c, const pl_event *event) {
    if (r->query.options.logprobs) openai_write_logprob(list_next_item(&c->lists[LOGPROBS]), r->service, event);
}

static json_t *take_logprobs(const reply *r, reply_choice *c) {
    if (!r->query.options.logprobs || (r->query.stream && !c->lists[LOGPROBS].length)) return json_null();
    return json_pack("{sn so}", "refusal", "content", node_take_list(&c->lists[LOGPROBS]));
}

static json_t *tool_call(const block *call, pl_string arguments) {
    return json_pack("{so ss s{so so}}", "id", block_id(call, "call"), "type", "function", "function", "name",
                     node_string(call->name), "arguments", node_text(arguments));
}

static json_t *take_message(const reply *r, reply_choice *c) {
    json_t *message = json_pack("{ss}", "role", "assistant"), *calls = NULL;
    bool called = false;
    for (size_t i = 0; i < c->blocks.count; i++) {
        const block *b = &c->blocks.items[i];
        if (b->kind != BLOCK_CALL) continue;
        calls = node_append(called ? calls : json_array(), tool_call(b, buf_string(&b->text)));
        called = true;
    }
    if (called) message = node_set(message, "tool_calls", calls);
    message = node_set(message, "content", called && !c->text.length ? json_null() : node_take_text(&c->text));
    if (c->reasoning.length) message = node_set(message, "reasoning_content", node_take_text(&c->reasoning));
    return json_pack("{so so}", "message", message, "logprobs", take_logprobs(r, c));
}

static json_t *whole_completion(const reply *r) {
    return choices_whole("chat.completion", r, take_message);
}

/* ---- The stream ---- */

static json_t *take_delta(const reply *r, reply_choice *c) {
    json_t *delta = json_object();
    if (c->text.length) delta = node_set(delta, "content", node_text(buf_string(&c->text)));
    if (c->reasoning.length) delta = node_set(delta, "reasoning_content", node_text(buf_string(&c->reasoning)));
    return json_pack("{so so}", "delta", delta, "logprobs", take_logprobs(r, c));
}

/* Appends a chunk that holds this delta and none of the choice's logprobs or origins. */
static void write_delta_alone(const reply *r, const reply_choice *c, json_t *delta, buf *out) {
    choices_write_chunk(CHUNK, r, &(reply_choice){.index = c->index}, json_pack("{so sn}", "delta", delta, "logprobs"),
                        out);
}

static json_t *call_delta(const block_step *step) {
    json_t *members = step->kind == STEP_OPEN ? tool_call(step->block, (pl_string){0})
                                              : json_pack("{s{so}}", "function", "arguments", node_text(step->text));
    json_t *call = node_merge(json_pack("{sI}", "index", (json_int_t)step->block->call_index), members);
    return json_pack("{s[o]}", "tool_calls", call);
}

/* The role comes in a chunk of its own, as it does from OpenAI. So does each delta of a tool call, because clients
 * mishandle two deltas of one call in the same chunk. */
static void write_delta(const reply *r, reply_choice *c, buf *out) {
    if (!c->opened) write_delta_alone(r, c, json_pack("{ss ss}", "role", "assistant", "content", ""), out);
    if (reply_choice_has_news(c)) choices_write_chunk(CHUNK, r, c, take_delta(r, c), out);
    for (block_step step; blocks_next_step(&c->blocks, c->done, &step);)
        if (step.block->kind == BLOCK_CALL && step.kind != STEP_CLOSE) write_delta_alone(r, c, call_delta(&step), out);
}

static void write_finish(const reply *r, reply_choice *c, buf *out) {
    choices_write_finish(CHUNK, r, c, take_delta(r, c), out);
}

const endpoint openai_chat = {
    .id_prefix = "chatcmpl-",
    .read = read_request,
    .note_token = note_token,
    .whole = whole_completion,
    .stream_type = SSE_CONTENT_TYPE,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_failure = openai_write_failure,
    .write_keep_alive = openai_write_keep_alive,
};
