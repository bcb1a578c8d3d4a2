#include "server/openai/responses.h"

#include "server/common/sse.h"
#include "server/openai/responses_read.h"

/* A choice's state. */
typedef struct {
    json_int_t sequence_number; /* of the stream's next event */
} event_counter;

typedef enum { ITEM_REASONING, ITEM_MESSAGE, ITEM_FUNCTION, ITEM_CUSTOM } item_kind;

static const struct {
    const char *type, *id_prefix;
    const char *content; /* the type of its content, which also names the events about it */
    const char *key;     /* the member that holds the whole content */
} items[] = {
    [ITEM_REASONING] = {"reasoning", "rs", "reasoning_text", "text"},
    [ITEM_MESSAGE] = {"message", "msg", "output_text", "text"},
    [ITEM_FUNCTION] = {"function_call", "fc", "function_call_arguments", "arguments"},
    [ITEM_CUSTOM] = {"custom_tool_call", "ctc", "custom_tool_call_input", "input"},
};

static item_kind kind_of(const reply *r, const block *b) {
    if (b->kind != BLOCK_CALL) return b->kind == BLOCK_TEXT ? ITEM_MESSAGE : ITEM_REASONING;
    return json_is_true(json_object_get(responses_tool(&r->query, b->name), "custom")) ? ITEM_CUSTOM : ITEM_FUNCTION;
}

static bool was_cut(const reply_choice *c) {
    return c->done && c->done->stats->finish == PL_FINISH_LENGTH;
}

/* ---- Items ----
 *
 * A stream opens each item and part without its content, which is what `filled` being false gives. */

/* The model calls a custom tool as a function with the one argument "input", whose value is the content. */
static json_t *content(const block *b, item_kind kind, bool filled) {
    if (!filled) return json_string("");
    if (kind != ITEM_CUSTOM) return node_text(buf_string(&b->text));
    json_t *arguments;
    if (block_parse_arguments(b, &arguments) != PL_OK) return NULL;
    json_t *input = node_text(fields_text(json_object_get(arguments, "input")));
    json_decref(arguments);
    return input;
}

static json_t *part(const block *b, item_kind kind, bool filled) {
    json_t *node = json_pack("{ss so}", "type", items[kind].content, "text", content(b, kind, filled));
    return kind == ITEM_MESSAGE ? node_merge(node, json_pack("{s[] s[]}", "annotations", "logprobs")) : node;
}

static json_t *call_members(const reply *r, const block *call, item_kind kind, bool filled) {
    const json_t *tool = responses_tool(&r->query, call->name), *space = json_object_get(tool, "namespace");
    json_t *members = json_pack("{so so}", "call_id", block_id(call, "call"), "name",
                                node_text(fields_text(json_object_get(tool, "name"))));
    if (space) members = node_set(members, "namespace", node_text(fields_text(space)));
    return node_set(members, items[kind].key, content(call, kind, filled));
}

static json_t *item(const reply *r, size_t index, bool filled) {
    const reply_choice *c = &r->choices[0];
    const block *b = &c->blocks.items[index];
    item_kind kind = kind_of(r, b);
    bool cut = was_cut(c) && index + 1 == c->blocks.count;
    const char *status = !filled ? "in_progress" : cut ? "incomplete" : "completed";
    json_t *node =
        json_pack("{ss so ss}", "type", items[kind].type, "id", block_id(b, items[kind].id_prefix), "status", status);
    if (b->kind == BLOCK_CALL) return node_merge(node, call_members(r, b, kind, filled));
    node = kind == ITEM_MESSAGE ? node_set(node, "role", json_string("assistant"))
                                : node_set(node, "summary", json_array());
    return node_set(node, "content", filled ? json_pack("[o]", part(b, kind, true)) : json_array());
}

/* ---- The response ---- */

/* A response with no output yet. */
static json_t *response(const reply *r, const char *status) {
    json_t *node =
        json_pack("{ss ss sI ss sb so}", "id", r->id, "object", "response", "created_at", (json_int_t)r->created,
                  "status", status, "store", false, "model", node_string(r->service->config->model_name));
    node = node_merge(node, json_incref(responses_settings(&r->query)));
    return node_merge(node, json_pack("{sn sn s[] sn}", "error", "incomplete_details", "output", "usage"));
}

static json_t *usage(token_totals totals) {
    return json_pack("{sI s{sI si} sI s{sI} sI}", "input_tokens", totals.prompt, "input_tokens_details",
                     "cached_tokens", totals.cached, "cache_write_tokens", 0, "output_tokens", totals.generated,
                     "output_tokens_details", "reasoning_tokens", totals.reasoning, "total_tokens",
                     totals.prompt + totals.generated);
}

static json_t *whole_response(const reply *r) {
    const reply_choice *c = &r->choices[0];
    json_t *node = response(r, was_cut(c) ? "incomplete" : "completed"), *output = json_array();
    if (was_cut(c)) node = node_set(node, "incomplete_details", json_pack("{ss}", "reason", "max_output_tokens"));
    for (size_t i = 0; i < c->blocks.count; i++) output = node_append(output, item(r, i, true));
    node = node_set(node, "output", output);
    return reply_add_stats(node_set(node, "usage", usage(reply_totals(r))), r, c);
}

/* ---- The stream ---- */

/* Appends the event of type "response.SUBJECT" followed by `suffix`. */
static void write_event(reply_choice *c, const char *subject, const char *suffix, json_t *members, buf *out) {
    event_counter *counter = c->state;
    json_t *event = json_pack("{so sI}", "type", json_sprintf("response.%s%s", subject, suffix), "sequence_number",
                              counter->sequence_number++);
    sse_write_typed(out, node_merge(event, members));
}

static void write_response_event(reply_choice *c, const char *subject, json_t *node, buf *out) {
    write_event(c, subject, "", json_pack("{so}", "response", node), out);
}

static void write_item_event(const reply *r, reply_choice *c, const block_step *step, buf *out) {
    bool done = step->kind == STEP_CLOSE;
    json_t *members = json_pack("{sI so}", "output_index", (json_int_t)step->index, "item", item(r, step->index, done));
    write_event(c, "output_item", done ? ".done" : ".added", members, out);
}

/* The members that say which content an event is about. */
static json_t *place(const block_step *step, item_kind kind) {
    json_t *members = json_pack("{so sI}", "item_id", block_id(step->block, items[kind].id_prefix), "output_index",
                                (json_int_t)step->index);
    return step->block->kind == BLOCK_CALL ? members : node_set(members, "content_index", json_integer(0));
}

static void write_part_event(reply_choice *c, const block_step *step, item_kind kind, buf *out) {
    if (step->block->kind == BLOCK_CALL) return;
    bool done = step->kind == STEP_CLOSE;
    json_t *members = node_set(place(step, kind), "part", part(step->block, kind, done));
    write_event(c, "content_part", done ? ".done" : ".added", members, out);
}

static void write_content_event(reply_choice *c, const block_step *step, item_kind kind, bool done, buf *out) {
    json_t *text = step->kind == STEP_ADD ? node_text(step->text) : content(step->block, kind, true);
    json_t *members = node_set(place(step, kind), done ? items[kind].key : "delta", text);
    if (kind == ITEM_MESSAGE) members = node_set(members, "logprobs", json_array());
    write_event(c, items[kind].content, done ? ".done" : ".delta", members, out);
}

/* A custom tool's input is known only once its arguments are whole, and so comes in one delta. */
static void write_delta(const reply *r, reply_choice *c, buf *out) {
    for (block_step step; blocks_next_step(&c->blocks, c->done, &step);) {
        item_kind kind = kind_of(r, step.block);
        if (step.kind == STEP_OPEN) write_item_event(r, c, &step, out);
        if (step.kind == (kind == ITEM_CUSTOM ? STEP_CLOSE : STEP_ADD)) write_content_event(c, &step, kind, false, out);
        if (step.kind == STEP_CLOSE) write_content_event(c, &step, kind, true, out);
        if (step.kind != STEP_ADD) write_part_event(c, &step, kind, out);
        if (step.kind == STEP_CLOSE) write_item_event(r, c, &step, out);
    }
}

static void write_start(const reply *r, reply_choice *c, buf *out) {
    write_response_event(c, "created", response(r, "in_progress"), out);
    write_response_event(c, "in_progress", response(r, "in_progress"), out);
}

/* Some clients count only events, and not comments, as signs of life while they wait for the first token. */
static void write_keep_alive(const reply *r, reply_choice *c, buf *out) {
    if (c->generated)
        sse_write_keep_alive(out);
    else
        write_response_event(c, "in_progress", response(r, "in_progress"), out);
}

/* A reply that was cut short ends with response.completed too, because the openai client's stream helper gives no
 * response after response.incomplete. */
static void write_finish(const reply *r, reply_choice *c, buf *out) {
    write_response_event(c, "completed", whole_response(r), out);
}

static void write_failure(const reply *r, reply_choice *c, const refusal *why, buf *out) {
    json_t *error = json_pack("{ss so}", "code", "server_error", "message", node_string(why->why.message));
    write_response_event(c, "failed", node_set(response(r, "failed"), "error", error), out);
}

const endpoint openai_responses = {
    .id_prefix = "resp_",
    .choice_state_size = sizeof(event_counter),
    .read = responses_read_request,
    .whole = whole_response,
    .stream_type = SSE_CONTENT_TYPE,
    .write_start = write_start,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_failure = write_failure,
    .write_keep_alive = write_keep_alive,
};
