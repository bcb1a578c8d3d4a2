#include "bench/completion.h"

#include <string.h>

#include "base/json_node.h"
#include "base/mem.h"
#include "base/os.h"
#include "bench/stats.h"
#include "options/request.h"

#define BLANKS " \t\r\n"

enum { LOOP_RUN_BYTES = 48, LOOP_PROBES = 256 };

/* Overrides what a model may suggest, so that every server samples alike. Greedy decoding needs to turn off only the
 * filters that could drop the likeliest token. */
static json_t *with_samplers_off(json_t *request, bool is_greedy) {
    FOR_EACH_REQUEST_OPTION(option) {
        if (!option->from_model || (is_greedy && !option->may_drop_likeliest)) continue;
        json_t *off = option_is_real(option) ? json_real(option->off) : json_integer((json_int_t)option->off);
        request = node_merge(request, json_pack("{so}", option_name_in(option, API_LLAMA), off));
    }
    return request;
}

http_call completion_call(json_t *prompt, const completion_options *options) {
    /* ik_llama.cpp keeps the ban of an earlier ignore_eos in its slot until a request gives logit_bias. */
    json_t *request = json_pack("{sO si sf sf sb sb sb s[]}", "prompt", prompt, "n_predict", (int)options->tokens,
                                "temperature", 0.0, "repeat_penalty", 1.0, "ignore_eos", options->exactly,
                                "cache_prompt", options->cache, "stream", true, "logit_bias");
    request = with_samplers_off(request, options->temperature == 0);
    if (options->temperature > 0)
        request =
            node_merge(request, json_pack("{sf si}", "temperature", options->temperature, "seed", (int)options->seed));
    if (options->schema)
        request = node_merge(request, json_pack("{so}", "json_schema", json_loads(options->schema, 0, NULL)));
    if (options->prediction)
        request = node_merge(request,
                             json_pack("{s{ss ss}}", "prediction", "type", "content", "content", options->prediction));
    return (http_call){.path = "/completion", .request = request};
}

static pl_status check_honoured(const http_call *call, const completion_options *options, const completion_timings *t,
                                pl_error *error) {
    double sent = (double)json_array_size(json_object_get(call->request, "prompt"));
    double cached = json_number_value(json_object_get(json_object_get(call->reply, "timings"), "cache_n"));
    if (json_is_true(json_object_get(call->reply, "truncated")))
        return error_set(error, PL_ERR_INVALID, "the server cut the prompt or shifted its context; raise its -c");
    if (!options->cache && (cached > 0 || t->prompt_tokens < sent))
        return error_set(error, PL_ERR_INVALID,
                         "the server did not honour cache_prompt false: it computed %.0f of %.0f prompt tokens",
                         t->prompt_tokens, sent);
    if (t->tokens > options->tokens || (options->exactly && t->tokens < options->tokens))
        return error_set(error, PL_ERR_INVALID, "the server did not honour %s: it generated %.0f tokens, not %u",
                         t->tokens > options->tokens ? "n_predict" : "ignore_eos", t->tokens, options->tokens);
    return PL_OK;
}

pl_status completion_read(const http_call *call, const completion_options *options, completion_timings *out,
                          pl_error *error) {
    TRY(http_call_check(call, error));
    bool missing = json_unpack(call->reply, "{s{sF sF sF sF}}", "timings", "prompt_n", &out->prompt_tokens, "prompt_ms",
                               &out->prompt_ms, "predicted_n", &out->tokens, "predicted_ms", &out->decode_ms) != 0;
    if (missing || (!options->cache && out->prompt_ms <= 0) || (out->tokens > 1 && out->decode_ms <= 0))
        return error_set(error, PL_ERR_INVALID, "/completion's reply has no usable \"timings\"");
    json_t *timings = json_object_get(call->reply, "timings");
    out->drafted = json_number_value(json_object_get(timings, "draft_n"));
    out->accepted = json_number_value(json_object_get(timings, "draft_n_accepted"));
    return check_honoured(call, options, out, error);
}

int64_t completion_first_token_us(const http_call *call) {
    return call->arrival_count ? call->arrivals[0].at_us : call->done_us;
}

bool completion_thinks(const http_call *call) {
    static const char open[] = "<think>", close[] = "</think>";
    const char *text = buf_text(&call->text);
    text += strspn(text, BLANKS);
    if (strncmp(text, open, strlen(open)) != 0) return false;
    text += strlen(open);
    text += strspn(text, BLANKS);
    return *text && strncmp(text, close, strlen(close)) != 0;
}

bool completion_loops(const buf *text) {
    size_t runs = 0, repeats = 0;
    for (size_t at = 0; at + LOOP_RUN_BYTES <= text->length; at += 1 + text->length / LOOP_PROBES, runs++)
        repeats += os_memmem(text->data, at + LOOP_RUN_BYTES - 1, text->data + at, LOOP_RUN_BYTES) != NULL;
    return 3 * repeats > runs;
}

static double ms_since_sent(const http_call *call, int64_t at_us) {
    return (double)(at_us - call->sent_us) / 1000;
}

json_t *completion_record(const http_call *call) {
    json_t *record = json_pack("{sf sO* sO* ss%}", "wall_ms", ms_since_sent(call, call->done_us), "timings",
                               json_object_get(call->reply, "timings"), "stats", json_object_get(call->reply, "stats"),
                               "text", buf_text(&call->text), call->text.length);
    if (!call->arrival_count) return record;
    json_t *arrivals = json_array();
    for (size_t i = 0; i < call->arrival_count; i++)
        arrivals = node_append(arrivals, json_real(ms_since_sent(call, call->arrivals[i].at_us)));
    return node_merge(record, json_pack("{so}", "arrivals_ms", arrivals));
}

/* ---- Simultaneous streams ---- */

/* The clock starts once every stream has its first token, so that no prompt's time counts as decoding. */
static void total_rate(const http_call *calls, size_t count, const completion_timings *timings, stream_figures *out) {
    int64_t first_begun = INT64_MAX, all_begun = 0, first_done = INT64_MAX, all_done = 0;
    for (size_t i = 0; i < count; i++) {
        first_begun = MIN(first_begun, completion_first_token_us(&calls[i]));
        all_begun = MAX(all_begun, completion_first_token_us(&calls[i]));
        first_done = MIN(first_done, calls[i].done_us);
        all_done = MAX(all_done, calls[i].done_us);
    }
    double decoded = 0, left = 0, longest_us = 1;
    for (size_t i = 0; i < count; i++) {
        decoded += timings[i].tokens - 1;
        left += timings[i].tokens;
        longest_us = MAX(longest_us, timings[i].decode_ms * 1000);
        for (size_t j = 0; j < calls[i].arrival_count && calls[i].arrivals[j].at_us <= all_begun; j++)
            left -= calls[i].arrivals[j].tokens;
    }
    out->overlapped = all_begun < first_done && left >= decoded / 2;
    if (out->overlapped)
        out->rate = left * 1e6 / (double)(all_done - all_begun);
    else /* events that were held back can make the span look shorter than a stream really took */
        out->rate = decoded * 1e6 / MAX((double)(all_done - first_begun), longest_us);
}

static void percentiles(double *microseconds, size_t count, double ms[2]) {
    static const double shares[2] = {0.5, 0.95};
    for (int i = 0; i < 2; i++) {
        double value = count ? stats_quantile(microseconds, count, shares[i]) : 0;
        ms[i] = MAX(value, 1) / 1000; /* events that come in one read are no time apart, and ratios need more */
    }
}

bool completion_stream_figures(const http_call *calls, size_t count, const completion_timings *timings,
                               stream_figures *out) {
    size_t events = count, gaps = 0;
    for (size_t i = 0; i < count; i++) events += calls[i].arrival_count;
    double *times = mem_alloc(events, sizeof *times);
    if (!times) return false;
    for (size_t i = 0; i < count; i++) times[i] = (double)(completion_first_token_us(&calls[i]) - calls[i].sent_us);
    percentiles(times, count, out->first_ms);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 1; j < calls[i].arrival_count; j++)
            times[gaps++] = (double)(calls[i].arrivals[j].at_us - calls[i].arrivals[j - 1].at_us);
    percentiles(times, gaps, out->between_ms);
    mem_free(times);
    total_rate(calls, count, timings, out);
    return true;
}
