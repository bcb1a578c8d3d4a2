#include "server/common/dialects.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/stats_json.h"
#include "base/text.h"

void dialect_open_event(buf *out, const char *type) {
    buf_printf(out, "event: %s\ndata: {\"type\":\"%s\"", type, type);
}

void dialect_close_event(buf *out) {
    buf_puts(out, "}\n\n");
}

void dialect_text_member(buf *out, const char *key, pl_string text) {
    buf_puts(out, ",\"");
    buf_puts(out, key);
    buf_puts(out, "\":");
    json_write_string(out, text.data, text.length);
}

void dialect_name_member(buf *out, const char *key, const char *name) {
    dialect_text_member(out, key, text_from(name));
}

void dialect_column_member(buf *out, const char *key, const buf *column) {
    buf_printf(out, ",\"%s\":[", key);
    buf_append(out, column->data, column->length);
    buf_putc(out, ']');
}

void dialect_enclose(buf *out, size_t start) {
    if (out->length > start)
        out->data[start] = '{'; /* in place of the first member's comma */
    else
        buf_putc(out, '{');
    buf_putc(out, '}');
}

void dialect_write_bytes(buf *out, pl_string bytes) {
    buf_putc(out, '[');
    for (size_t i = 0; i < bytes.length; i++) {
        unsigned byte = (unsigned char)bytes.data[i];
        const char digits[] = {',', (char)('0' + byte / 100), (char)('0' + byte / 10 % 10), (char)('0' + byte % 10)};
        size_t width = 1 + (byte >= 10) + (byte >= 100);
        buf_append(out, digits, i > 0);
        buf_append(out, digits + sizeof digits - width, width);
    }
    buf_putc(out, ']');
}

pl_string dialect_token_text(const pl_engine *engine, pl_token token) {
    pl_string text = {0};
    text.data = pl_token_bytes(engine, token, &text.length);
    return text.data ? text : (pl_string){"", 0};
}

static void open_candidate(buf *out, const pl_engine *engine, pl_token token, float logprob) {
    pl_string text = dialect_token_text(engine, token);
    buf_printf(out, "{\"id\":%d", token);
    dialect_text_member(out, "token", text);
    buf_puts(out, ",\"bytes\":");
    dialect_write_bytes(out, text);
    buf_puts(out, ",\"logprob\":");
    json_write_float(out, logprob);
}

void dialect_write_logprob(buf *out, const pl_engine *engine, const pl_event *event) {
    open_candidate(out, engine, event->token, event->logprob);
    buf_puts(out, ",\"top_logprobs\":[");
    for (size_t i = 0; i < event->top_count; i++) {
        if (i) buf_putc(out, ',');
        open_candidate(out, engine, event->top[i].token, event->top[i].logprob);
        buf_putc(out, '}');
    }
    buf_puts(out, "]}");
}

void dialect_usage_members(buf *out, token_totals totals) {
    buf_printf(out,
               ",\"usage\":{\"prompt_tokens\":%" PRIu64 ",\"completion_tokens\":%" PRIu64 ",\"total_tokens\":%" PRIu64
               ",\"prompt_tokens_details\":{\"cached_tokens\":%" PRIu64 "}",
               totals.prompt, totals.generated, totals.prompt + totals.generated, totals.cached);
    if (totals.reasoning || totals.has_prediction)
        buf_printf(out,
                   ",\"completion_tokens_details\":{\"reasoning_tokens\":%" PRIu64
                   ",\"accepted_prediction_tokens\":%" PRIu64 ",\"rejected_prediction_tokens\":%" PRIu64 "}",
                   totals.reasoning, totals.prediction_accepted, totals.prediction_rejected);
    buf_putc(out, '}');
}

void dialect_stats_members(buf *out, const query *q, const pl_stats *stats) {
    buf warning = {0};
    if (stats->warning) buf_printf(&warning, "; %s", stats->warning);
    if (q->warnings & WARN_PROVIDERS_TOOL)
        buf_puts(&warning, "; a tool that only its provider can run was left out of 'tools'");
    if (q->warnings & WARN_LARK) buf_puts(&warning, "; a tool's Lark grammar was shown to the model, but not enforced");
    if (warning.length && !warning.failed) dialect_name_member(out, "warning", warning.data + strlen("; "));
    out->failed |= warning.failed;
    buf_free(&warning);
    buf_puts(out, ",\"timings\":");
    stats_json_write_timings(out, stats);
    buf_puts(out, ",\"stats\":");
    stats_json_write(out, stats);
}

/* ---- OpenAI's envelope ---- */

static void open_envelope(const openai_shape *shape, const reply *r, buf *out) {
    buf_printf(out, "%s{\"id\":\"%s\",\"object\":\"%s\",\"created\":%" PRId64, r->query.stream ? "data: " : "", r->id,
               shape->object, r->created);
    dialect_name_member(out, "model", r->service->config->model_name);
    buf_puts(out, ",\"system_fingerprint\":\"paceline-" PACELINE_VERSION "\",\"choices\":[");
}

static void close_envelope(const reply *r, bool with_summary, buf *out) {
    buf_putc(out, ']');
    if (with_summary) {
        dialect_usage_members(out, reply_totals(r));
        dialect_stats_members(out, &r->query, r->choices[0].done->stats);
    } else if (r->query.include_usage) {
        buf_puts(out, ",\"usage\":null");
    }
    buf_puts(out, r->query.stream ? "}\n\n" : "}");
}

static const char *finish_reason(const reply_choice *c, buf *out) {
    pl_finish finish = c->done->stats->finish;
    return finish == PL_FINISH_STOP && blocks_end_in_call(&c->blocks, out) ? "tool_calls" : stats_finish_name(finish);
}

static void write_choice(const openai_shape *shape, const reply *r, const reply_choice *c, bool finished, buf *out) {
    buf_printf(out, "{\"index\":%zu", c->index);
    shape->write_content(r, c, out);
    if (r->query.return_origins) dialect_column_member(out, "origins", &c->origins);
    if (finished)
        dialect_name_member(out, "finish_reason", finish_reason(c, out));
    else
        buf_puts(out, ",\"finish_reason\":null");
    if (finished && r->choice_count > 1) {
        buf_puts(out, ",\"stats\":");
        stats_json_write(out, c->done->stats);
    }
    buf_putc(out, '}');
}

void openai_write_delta(const openai_shape *shape, const reply *r, const reply_choice *c, buf *out) {
    open_envelope(shape, r, out);
    write_choice(shape, r, c, false, out);
    close_envelope(r, false, out);
}

void openai_write_finish(const openai_shape *shape, const reply *r, const reply_choice *c, buf *out) {
    open_envelope(shape, r, out);
    write_choice(shape, r, c, true, out);
    close_envelope(r, !r->running && !r->query.include_usage, out);
    if (r->running) return;
    if (r->query.include_usage) {
        open_envelope(shape, r, out);
        close_envelope(r, true, out);
    }
    buf_puts(out, "data: [DONE]\n\n");
}

void openai_write_whole(const openai_shape *shape, const reply *r, buf *out) {
    open_envelope(shape, r, out);
    for (size_t i = 0; i < r->choice_count; i++) {
        if (i) buf_putc(out, ',');
        write_choice(shape, r, &r->choices[i], true, out);
    }
    close_envelope(r, true, out);
}
