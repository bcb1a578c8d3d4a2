/* A reply from Anthropic's /v1/messages. */
#include <inttypes.h>

#include "server/common/dialects.h"

static void open_message(const reply *r, buf *out) {
    buf_printf(out, "{\"id\":\"%s\",\"type\":\"message\",\"role\":\"assistant\"", r->id);
    dialect_name_member(out, "model", r->service->config->model_name);
}

/* Here input_tokens leaves out those that were cached. */
static void write_usage(buf *out, token_totals totals) {
    buf_printf(out,
               ",\"usage\":{\"input_tokens\":%" PRIu64 ",\"cache_creation_input_tokens\":0,"
               "\"cache_read_input_tokens\":%" PRIu64 ",\"output_tokens\":%" PRIu64 "}",
               totals.prompt - totals.cached, totals.cached, totals.generated);
}

static void write_stop(const reply *r, const reply_choice *c, buf *out) {
    const pl_stats *stats = c->done->stats;
    const char *reason = "end_turn";
    if (stats->finish == PL_FINISH_LENGTH)
        reason = "max_tokens";
    else if (c->done->stop_index >= 0)
        reason = "stop_sequence";
    else if (blocks_end_in_call(&c->blocks, out))
        reason = "tool_use";
    dialect_name_member(out, "stop_reason", reason);
    if (c->done->stop_index >= 0)
        dialect_text_member(out, "stop_sequence", r->query.options.stop[c->done->stop_index]);
    else
        buf_puts(out, ",\"stop_sequence\":null");
}

/* Unless `filled` it is empty, as a stream opens it. So is the input of a call that was cut short. */
static void write_block(const block *b, bool filled, buf *out) {
    pl_string text = filled ? dialect_text_of(&b->text) : (pl_string){"", 0};
    if (b->kind == BLOCK_CALL) {
        json_t *input = filled ? block_arguments(b, out) : NULL;
        buf_printf(out, "{\"type\":\"tool_use\",\"id\":\"toolu_%016" PRIx64 "\"", b->id);
        dialect_name_member(out, "name", b->name);
        buf_printf(out, ",\"input\":%s", input ? text.data : "{}");
        json_decref(input);
    } else {
        buf_puts(out, b->kind == BLOCK_TEXT ? "{\"type\":\"text\"" : "{\"type\":\"thinking\",\"signature\":\"\"");
        dialect_text_member(out, b->kind == BLOCK_TEXT ? "text" : "thinking", text);
    }
    buf_putc(out, '}');
}

static void write_opening(const reply *r, reply_choice *c, buf *out) {
    dialect_open_event(out, c->opened ? "ping" : "message_start");
    if (!c->opened) {
        size_t prompt_tokens;
        pl_request_prompt(c->request, &prompt_tokens);
        buf_puts(out, ",\"message\":");
        open_message(r, out);
        buf_puts(out, ",\"content\":[],\"stop_reason\":null,\"stop_sequence\":null");
        write_usage(out, (token_totals){.prompt = prompt_tokens});
        buf_putc(out, '}');
    }
    dialect_close_event(out);
}

static void write_delta(const reply *r, reply_choice *c, buf *out) {
    (void)r;
    static const char *const events[] = {"content_block_start", "content_block_delta", "content_block_stop"};
    static const char *const deltas[][2] = {[BLOCK_REASONING] = {"thinking_delta", "thinking"},
                                            [BLOCK_TEXT] = {"text_delta", "text"},
                                            [BLOCK_CALL] = {"input_json_delta", "partial_json"}};
    for (block_step step; blocks_next_step(&c->blocks, c->done, &step);) {
        dialect_open_event(out, events[step.kind]);
        buf_printf(out, ",\"index\":%zu", step.index);
        if (step.kind == STEP_OPEN) {
            buf_puts(out, ",\"content_block\":");
            write_block(step.block, false, out);
        } else if (step.kind == STEP_ADD) {
            buf_printf(out, ",\"delta\":{\"type\":\"%s\"", deltas[step.block->kind][0]);
            dialect_text_member(out, deltas[step.block->kind][1], step.text);
            buf_putc(out, '}');
        }
        dialect_close_event(out);
    }
}

static void write_finish(const reply *r, reply_choice *c, buf *out) {
    dialect_open_event(out, "message_delta");
    buf_puts(out, ",\"delta\":");
    size_t start = out->length;
    write_stop(r, c, out);
    dialect_enclose(out, start);
    write_usage(out, reply_totals(r));
    dialect_stats_members(out, &r->query, c->done->stats);
    dialect_close_event(out);
    dialect_open_event(out, "message_stop");
    dialect_close_event(out);
}

static void write_failure(const reply *r, reply_choice *c, const refusal *why, buf *out) {
    (void)r, (void)c;
    buf_puts(out, "event: error\ndata: ");
    refusal_write_anthropic(why, out);
    buf_puts(out, "\n\n");
}

static void write_whole(const reply *r, buf *out) {
    const reply_choice *c = &r->choices[0];
    open_message(r, out);
    buf_puts(out, ",\"content\":[");
    for (size_t i = 0; i < c->blocks.count; i++) {
        if (i) buf_putc(out, ',');
        write_block(&c->blocks.items[i], true, out);
    }
    buf_putc(out, ']');
    write_stop(r, c, out);
    write_usage(out, reply_totals(r));
    dialect_stats_members(out, &r->query, c->done->stats);
    buf_putc(out, '}');
}

const dialect dialect_messages = {
    .id_prefix = "msg_",
    .read = messages_read_request,
    .write_opening = write_opening,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_failure = write_failure,
    .write_whole = write_whole,
};
