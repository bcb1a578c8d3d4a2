#include "server/anthropic/messages.h"

#include <stdio.h>
#include <string.h>

#include "server/anthropic/messages_read.h"
#include "server/common/sse.h"

/* ---- Errors ---- */

static const char *error_type(int status) {
    if (status == 401) return "authentication_error";
    if (status == 403) return "permission_error";
    if (status == 404) return "not_found_error";
    if (status == 429) return "rate_limit_error";
    if (status == 503) return "overloaded_error";
    return status < 500 ? "invalid_request_error" : "api_error";
}

/* Anthropic's clients shorten a conversation when the message begins with "prompt is too long". */
json_t *anthropic_error(const refusal *why) {
    bool too_long = why->code && strcmp(why->code, "context_length_exceeded") == 0;
    char message[sizeof why->why.message + 32];
    snprintf(message, sizeof message, "%s%s", too_long ? "prompt is too long: " : "", why->why.message);
    return json_pack("{ss s{ss so}}", "type", "error", "error", "type", error_type(why->status), "message",
                     node_string(message));
}

/* ---- The message ---- */

/* In this API `input_tokens` leaves out those that were cached. */
static json_t *usage(token_totals totals) {
    return json_pack("{sI si sI sI}", "input_tokens", totals.prompt - totals.cached, "cache_creation_input_tokens", 0,
                     "cache_read_input_tokens", totals.cached, "output_tokens", totals.generated);
}

static json_t *stop_members(const reply *r, const reply_choice *c) {
    bool called, matched = c->done->stop_index >= 0;
    if (blocks_end_in_call(&c->blocks, &called) != PL_OK) return NULL;
    const char *reason = "end_turn";
    if (c->done->stats->finish == PL_FINISH_LENGTH)
        reason = "max_tokens";
    else if (matched)
        reason = "stop_sequence";
    else if (called)
        reason = "tool_use";
    return json_pack("{ss so}", "stop_reason", reason, "stop_sequence",
                     matched ? node_text(r->query.options.stop[c->done->stop_index]) : json_null());
}

/* The arguments as the model wrote them, or {} if they were cut short. */
static json_t *call_input(const block *call) {
    bool whole;
    if (block_is_whole_call(call, &whole) != PL_OK) return NULL;
    return whole ? node_verbatim(buf_string(&call->text)) : json_object();
}

/* A stream opens each block without its content, which is what `filled` being false gives. */
static json_t *content_block(const block *b, bool filled) {
    if (b->kind == BLOCK_CALL)
        return json_pack("{ss so so so}", "type", "tool_use", "id", block_id(b, "toolu"), "name", node_string(b->name),
                         "input", filled ? call_input(b) : json_object());
    json_t *text = node_text(filled ? buf_string(&b->text) : (pl_string){0});
    if (b->kind == BLOCK_TEXT) return json_pack("{ss so}", "type", "text", "text", text);
    return json_pack("{ss ss so}", "type", "thinking", "signature", "", "thinking", text);
}

static json_t *message(const reply *r, json_t *content, json_t *stop, token_totals totals) {
    json_t *node = json_pack("{ss ss ss so so}", "id", r->id, "type", "message", "role", "assistant", "model",
                             node_string(r->service->config->model_name), "content", content);
    return node_set(node_merge(node, stop), "usage", usage(totals));
}

static json_t *whole_message(const reply *r) {
    const reply_choice *c = &r->choices[0];
    json_t *content = json_array();
    for (size_t i = 0; i < c->blocks.count; i++)
        content = node_append(content, content_block(&c->blocks.items[i], true));
    return reply_add_stats(message(r, content, stop_members(r, c), reply_totals(r)), r, c);
}

/* ---- The stream ---- */

static void write_start(const reply *r, reply_choice *c, buf *out) {
    size_t prompt_tokens;
    pl_request_prompt(c->request, &prompt_tokens);
    json_t *empty = message(r, json_array(), json_pack("{sn sn}", "stop_reason", "stop_sequence"),
                            (token_totals){.prompt = (json_int_t)prompt_tokens});
    sse_write_typed(out, json_pack("{ss so}", "type", "message_start", "message", empty));
}

/* Some clients count only events, and not comments, as signs of life while they wait for the first token. */
static void write_keep_alive(const reply *r, reply_choice *c, buf *out) {
    (void)r;
    if (c->generated)
        sse_write_keep_alive(out);
    else
        sse_write_typed(out, json_pack("{ss}", "type", "ping"));
}

static json_t *block_delta(const block_step *step) {
    static const struct {
        const char *type, *key;
    } deltas[] = {
        [BLOCK_REASONING] = {"thinking_delta", "thinking"},
        [BLOCK_TEXT] = {"text_delta", "text"},
        [BLOCK_CALL] = {"input_json_delta", "partial_json"},
    };
    block_kind kind = step->block->kind;
    return json_pack("{ss so}", "type", deltas[kind].type, deltas[kind].key, node_text(step->text));
}

static void write_delta(const reply *r, reply_choice *c, buf *out) {
    (void)r;
    static const char *const types[] = {
        [STEP_OPEN] = "content_block_start", [STEP_ADD] = "content_block_delta", [STEP_CLOSE] = "content_block_stop"};
    for (block_step step; blocks_next_step(&c->blocks, c->done, &step);) {
        json_t *event = json_pack("{ss sI}", "type", types[step.kind], "index", (json_int_t)step.index);
        if (step.kind == STEP_OPEN) event = node_set(event, "content_block", content_block(step.block, false));
        if (step.kind == STEP_ADD) event = node_set(event, "delta", block_delta(&step));
        sse_write_typed(out, event);
    }
}

static void write_finish(const reply *r, reply_choice *c, buf *out) {
    json_t *event =
        json_pack("{ss so so}", "type", "message_delta", "delta", stop_members(r, c), "usage", usage(reply_totals(r)));
    sse_write_typed(out, reply_add_stats(event, r, c));
    sse_write_typed(out, json_pack("{ss}", "type", "message_stop"));
}

static void write_failure(const reply *r, reply_choice *c, const refusal *why, buf *out) {
    (void)r, (void)c;
    sse_write_typed(out, anthropic_error(why));
}

const endpoint anthropic_messages = {
    .id_prefix = "msg_",
    .read = messages_read_request,
    .whole = whole_message,
    .stream_type = SSE_CONTENT_TYPE,
    .write_start = write_start,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_failure = write_failure,
    .write_keep_alive = write_keep_alive,
};
