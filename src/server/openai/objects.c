#include "server/openai/objects.h"

#include "server/common/sse.h"

static const char *error_type(int status) {
    switch (status) {
    case 401:
        return "authentication_error";
    case 403:
        return "permission_error";
    case 404:
        return "not_found_error";
    case 429:
        return "rate_limit_error";
    case 503:
        return "unavailable_error";
    default:
        return status < 500 ? "invalid_request_error" : "server_error";
    }
}

json_t *openai_error(const refusal *why) {
    return json_pack("{s{so ss so so}}", "error", "message", node_string(why->why.message), "type",
                     error_type(why->status), "param", *why->param ? node_string(why->param) : json_null(), "code",
                     why->code ? json_string(why->code) : json_null());
}

void openai_write_failure(const reply *r, reply_choice *c, const refusal *why, buf *out) {
    (void)r, (void)c;
    sse_write_data(out, openai_error(why));
}

void openai_write_keep_alive(const reply *r, reply_choice *c, buf *out) {
    (void)r, (void)c;
    sse_write_keep_alive(out);
}

json_t *openai_usage(token_totals totals) {
    json_t *usage = json_pack("{sI sI sI s{sI}}", "prompt_tokens", totals.prompt, "completion_tokens", totals.generated,
                              "total_tokens", totals.prompt + totals.generated, "prompt_tokens_details",
                              "cached_tokens", totals.cached);
    if (!totals.reasoning && !totals.has_prediction) return usage;
    return node_set(usage, "completion_tokens_details",
                    json_pack("{sI sI sI}", "reasoning_tokens", totals.reasoning, "accepted_prediction_tokens",
                              totals.prediction_accepted, "rejected_prediction_tokens", totals.prediction_rejected));
}

/* ---- Logprobs ----
 *
 * These are printed by hand because they are hot: each token may have a hundred entries, all written on the event
 * loop's thread. Callgrind counts 12,000 instructions for an entry, and 28,000 when it is built as a jansson tree. */

void openai_write_bytes(buf *out, pl_string bytes) {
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

/* Leaves the object open for more members. */
static void open_candidate(buf *out, const service *s, pl_token token, float logprob) {
    pl_string text = service_token_text(s, token);
    buf_printf(out, "{\"id\":%d,\"token\":", token);
    json_write_string(out, text.data, text.length);
    buf_puts(out, ",\"bytes\":");
    openai_write_bytes(out, text);
    buf_puts(out, ",\"logprob\":");
    json_write_float(out, logprob);
}

void openai_write_logprob(buf *out, const service *s, const pl_event *event) {
    open_candidate(out, s, event->token, event->logprob);
    buf_puts(out, ",\"top_logprobs\":[");
    for (size_t i = 0; i < event->top_count; i++) {
        if (i) buf_putc(out, ',');
        open_candidate(out, s, event->top[i].token, event->top[i].logprob);
        buf_putc(out, '}');
    }
    buf_puts(out, "]}");
}
