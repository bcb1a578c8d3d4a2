/* A reply from OpenAI's /v1/responses. Each block is an output item. */
#include <inttypes.h>
#include <stdio.h>

#include "server/common/dialects.h"

typedef enum { ITEM_REASONING, ITEM_MESSAGE, ITEM_FUNCTION, ITEM_CUSTOM } item_kind;

static const struct {
    const char *type, *id_prefix;
    const char *content; /* what the events about its content are named after */
    const char *key;     /* of the whole content */
} items[] = {
    [ITEM_REASONING] = {"reasoning", "rs", "reasoning_text", "text"},
    [ITEM_MESSAGE] = {"message", "msg", "output_text", "text"},
    [ITEM_FUNCTION] = {"function_call", "fc", "function_call_arguments", "arguments"},
    [ITEM_CUSTOM] = {"custom_tool_call", "ctc", "custom_tool_call_input", "input"},
};

static const json_t *origin_of(const reply *r, const block *call) {
    return json_object_get(r->query.tool_origins, call->name);
}

static item_kind kind_of(const reply *r, const block *b) {
    if (b->kind != BLOCK_CALL) return b->kind == BLOCK_TEXT ? ITEM_MESSAGE : ITEM_REASONING;
    return json_is_true(json_object_get(origin_of(r, b), "custom")) ? ITEM_CUSTOM : ITEM_FUNCTION;
}

static bool was_cut(const reply_choice *c) {
    return c->done && c->done->stats->finish == PL_FINISH_LENGTH;
}

/* ---- Items ---- */

/* A custom tool's input is the one argument that the model was asked for. */
static void write_content(const block *b, item_kind kind, const char *key, bool filled, buf *out) {
    json_t *arguments = filled && kind == ITEM_CUSTOM ? block_arguments(b, out) : NULL;
    pl_string text = kind == ITEM_CUSTOM ? fields_text(json_object_get(arguments, "input")) : dialect_text_of(&b->text);
    dialect_text_member(out, key, filled && text.data ? text : (pl_string){"", 0});
    json_decref(arguments);
}

static void write_part(const block *b, item_kind kind, bool filled, buf *out) {
    buf_printf(out, "{\"type\":\"%s\"", items[kind].content);
    write_content(b, kind, "text", filled, out);
    buf_puts(out, kind == ITEM_MESSAGE ? ",\"annotations\":[],\"logprobs\":[]}" : "}");
}

/* Unless `filled` it is empty, as a stream opens it. */
static void write_item(const reply *r, size_t index, bool filled, buf *out) {
    const reply_choice *c = &r->choices[0];
    const block *b = &c->blocks.items[index];
    item_kind kind = kind_of(r, b);
    bool cut = was_cut(c) && index + 1 == c->blocks.count;
    buf_printf(out, "{\"type\":\"%s\",\"id\":\"%s_%016" PRIx64 "\"", items[kind].type, items[kind].id_prefix, b->id);
    dialect_name_member(out, "status", !filled ? "in_progress" : cut ? "incomplete" : "completed");
    if (b->kind == BLOCK_CALL) {
        const json_t *space = json_object_get(origin_of(r, b), "namespace");
        buf_printf(out, ",\"call_id\":\"call_%016" PRIx64 "\"", b->id);
        dialect_text_member(out, "name", fields_text(json_object_get(origin_of(r, b), "name")));
        if (space) dialect_text_member(out, "namespace", fields_text(space));
        write_content(b, kind, items[kind].key, filled, out);
    } else {
        buf_printf(out, ",%s,\"content\":[", kind == ITEM_MESSAGE ? "\"role\":\"assistant\"" : "\"summary\":[]");
        if (filled) write_part(b, kind, true, out);
        buf_putc(out, ']');
    }
    buf_putc(out, '}');
}

/* ---- The response ---- */

static void open_response(const reply *r, const char *status, buf *out) {
    buf_printf(out,
               "{\"id\":\"%s\",\"object\":\"response\",\"created_at\":%" PRId64 ",\"status\":\"%s\",\"store\":false",
               r->id, r->created, status);
    dialect_name_member(out, "model", r->service->config->model_name);
    buf_append(out, r->query.settings.data, r->query.settings.length);
}

static void write_whole(const reply *r, buf *out) {
    const reply_choice *c = &r->choices[0];
    open_response(r, was_cut(c) ? "incomplete" : "completed", out);
    buf_printf(out, ",\"error\":null,\"incomplete_details\":%s,\"output\":[",
               was_cut(c) ? "{\"reason\":\"max_output_tokens\"}" : "null");
    for (size_t i = 0; i < c->blocks.count; i++) {
        if (i) buf_putc(out, ',');
        write_item(r, i, true, out);
    }
    token_totals totals = reply_totals(r);
    buf_printf(out,
               "],\"usage\":{\"input_tokens\":%" PRIu64 ",\"input_tokens_details\":{\"cached_tokens\":%" PRIu64
               ",\"cache_write_tokens\":0},\"output_tokens\":%" PRIu64
               ",\"output_tokens_details\":{\"reasoning_tokens\":%u},\"total_tokens\":%" PRIu64 "}",
               totals.prompt, totals.cached, totals.generated, c->reasoning_tokens, totals.prompt + totals.generated);
    dialect_stats_members(out, &r->query, c->done->stats);
    buf_putc(out, '}');
}

/* ---- Events ---- */

static void open_event(reply_choice *c, const char *subject, const char *happening, buf *out) {
    char type[64];
    snprintf(type, sizeof type, "response.%s%s", subject, happening);
    dialect_open_event(out, type);
    buf_printf(out, ",\"sequence_number\":%u", c->events_written++);
}

static void write_item_event(const reply *r, reply_choice *c, const block_step *step, buf *out) {
    open_event(c, "output_item", step->kind == STEP_OPEN ? ".added" : ".done", out);
    buf_printf(out, ",\"output_index\":%zu,\"item\":", step->index);
    write_item(r, step->index, step->kind == STEP_CLOSE, out);
    dialect_close_event(out);
}

static void write_place(const block_step *step, item_kind kind, buf *out) {
    buf_printf(out, ",\"item_id\":\"%s_%016" PRIx64 "\",\"output_index\":%zu%s", items[kind].id_prefix, step->block->id,
               step->index, step->block->kind == BLOCK_CALL ? "" : ",\"content_index\":0");
}

static void write_part_event(reply_choice *c, const block_step *step, item_kind kind, buf *out) {
    if (step->block->kind == BLOCK_CALL) return;
    open_event(c, "content_part", step->kind == STEP_OPEN ? ".added" : ".done", out);
    write_place(step, kind, out);
    buf_puts(out, ",\"part\":");
    write_part(step->block, kind, step->kind == STEP_CLOSE, out);
    dialect_close_event(out);
}

static void write_content_event(reply_choice *c, const block_step *step, item_kind kind, bool done, buf *out) {
    open_event(c, items[kind].content, done ? ".done" : ".delta", out);
    write_place(step, kind, out);
    if (step->kind == STEP_ADD)
        dialect_text_member(out, "delta", step->text);
    else
        write_content(step->block, kind, done ? items[kind].key : "delta", true, out);
    if (kind == ITEM_MESSAGE) buf_puts(out, ",\"logprobs\":[]");
    dialect_close_event(out);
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

static void write_waiting(const reply *r, reply_choice *c, const char *happening, buf *out) {
    open_event(c, "", happening, out);
    buf_puts(out, ",\"response\":");
    open_response(r, "in_progress", out);
    buf_puts(out, ",\"error\":null,\"incomplete_details\":null,\"output\":[],\"usage\":null}");
    dialect_close_event(out);
}

static void write_opening(const reply *r, reply_choice *c, buf *out) {
    if (!c->opened) write_waiting(r, c, "created", out);
    write_waiting(r, c, "in_progress", out);
}

/* Also for a reply that was cut: after response.incomplete, the openai client's stream helper gives no response. */
static void write_finish(const reply *r, reply_choice *c, buf *out) {
    open_event(c, "", "completed", out);
    buf_puts(out, ",\"response\":");
    write_whole(r, out);
    dialect_close_event(out);
}

static void write_failure(const reply *r, reply_choice *c, const refusal *why, buf *out) {
    open_event(c, "", "failed", out);
    buf_puts(out, ",\"response\":");
    open_response(r, "failed", out);
    buf_puts(out, ",\"incomplete_details\":null,\"output\":[],\"usage\":null,\"error\":{\"code\":\"server_error\"");
    dialect_name_member(out, "message", why->why.message);
    buf_puts(out, "}}");
    dialect_close_event(out);
}

const dialect dialect_responses = {
    .id_prefix = "resp_",
    .read = responses_read_request,
    .write_opening = write_opening,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_failure = write_failure,
    .write_whole = write_whole,
};
