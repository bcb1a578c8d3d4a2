#include "bench/measure.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json_node.h"
#include "base/mem.h"
#include "bench/completion.h"
#include "bench/interrupt.h"
#include "bench/prompts.h"

#define WARM_UP_TEXT "A short warm-up: one small prompt and a few tokens."

enum { WARM_UP_TOKENS = 8, LOADING_POLL_US = 20000 };

/* One repetition of a workload. */
typedef struct {
    const workload *work;
    uint32_t rep;
    completion_options options;
    http_call *calls;
    completion_timings *timings;
    size_t count;
} repetition;

static const char *config_name(const server_visit *v) {
    return v->results->plan->configs[v->config].name;
}

static void show_progress(const server_visit *v, const char *doing) {
    const bench_plan *plan = v->results->plan;
    double within = (double)v->workloads_done / (double)(plan->workload_count + 1);
    double visits = (double)(v->round * plan->config_count + v->config) + within;
    char detail[256];
    snprintf(detail, sizeof detail, "round %u/%u, %s: %s", v->round + 1, plan->rounds, config_name(v), doing);
    v->observer->progress(visits / (double)(plan->rounds * plan->config_count), detail);
}

/* Reports a note now, and keeps it to be shown again under the table. */
static void add_note(const server_visit *v, const char *subject, const char *text) {
    char note[400];
    snprintf(note, sizeof note, "%s, %s: %s", config_name(v), subject, text);
    if (words_contain(&v->results->notes, note)) return;
    words_add(&v->results->notes, note);
    notice_send(&v->observer->notices, "%s", note);
}

static void add_sample(const server_visit *v, const char *name, const char *suffix, bench_unit unit, double value,
                       uint64_t text_hash) {
    char row[sizeof(((bench_row *)0)->name)];
    snprintf(row, sizeof row, "%s%s", name, suffix);
    results_add(v->results, row, unit, v->config, (sample){v->round, value, text_hash});
}

static void mark_skipped(const server_visit *v, const workload *work, const char *why) {
    const char *rows[] = {work->prompt_row, work->kind == WORK_TURNS ? "turns, warm" : work->name};
    for (size_t i = !*work->prompt_row; i < COUNT_OF(rows); i++) {
        bench_cell *cell = results_cell(v->results, rows[i], work->kind == WORK_TURNS ? UNIT_MS : UNIT_RATE, v->config);
        if (cell) snprintf(cell->skipped, sizeof cell->skipped, "%.*s", (int)sizeof cell->skipped - 1, why);
    }
}

static pl_status keep_record(const server_visit *v, const char *name, uint32_t rep, const http_call *call,
                             pl_error *error) {
    json_t *record = json_pack("{ss si}", "workload", name, "rep", (int)rep + 1);
    record = node_merge(record, completion_record(call));
    return json_array_append_new(json_object_get(v->record, "requests"), record) ? error_no_memory(error) : PL_OK;
}

static double first_token_ms(const http_call *call) {
    return (double)MAX(completion_first_token_us(call) - call->sent_us, 1) / 1000;
}

/* ---- From replies to figures ---- */

static uint64_t hash_texts(const repetition *r) {
    uint64_t hash = 0;
    for (size_t i = 0; i < r->count; i++)
        hash = XXH3_64bits_withSeed(buf_text(&r->calls[i].text), r->calls[i].text.length, hash);
    return hash | 1;
}

/* Returns the rate of replies that were decoded one after another, or 0 if none had a second token. */
static double decode_rate(const repetition *r, bool with_loops) {
    double decoded = 0, decode_ms = 0;
    for (size_t i = 0; i < r->count; i++) {
        if (r->timings[i].tokens < 2 || (!with_loops && completion_loops(&r->calls[i].text))) continue;
        decoded += r->timings[i].tokens - 1;
        decode_ms += r->timings[i].decode_ms;
    }
    return decoded > 0 ? decoded * 1000 / decode_ms : 0;
}

static void set_work(const server_visit *v, const char *row, work_done total, double tokens) {
    bench_cell *cell = results_cell(v->results, row, UNIT_RATE, v->config);
    if (cell) cell->per_token = (work_done){total.bytes / tokens, total.multiply_adds / tokens};
}

/* A schema or a prediction lets the server fill in tokens without passes. */
static void count_decode_work(const server_visit *v, const repetition *r) {
    if (!v->model.source || r->work->schema || r->work->prediction) return;
    work_done total = {0};
    double tokens = 0;
    for (size_t i = 0; i < r->count; i++) {
        uint32_t position = (uint32_t)json_array_size(json_object_get(r->calls[i].request, "prompt"));
        uint32_t steps = (uint32_t)MAX(r->timings[i].tokens - 1, 0);
        work_done reply = model_work_decode(&v->model, position, steps, r->work->streams);
        total.bytes += reply.bytes;
        total.multiply_adds += reply.multiply_adds;
        tokens += steps;
        if (r->timings[i].accepted > 0)
            add_note(v, "ceilings", "replies with accepted drafts get no share; measure with --draft off");
    }
    set_work(v, r->work->name, total, tokens);
}

/* Records a decode rate, together with what explains a drafter's gain: its acceptance, and any looping replies that
 * inflate it. */
static void add_decode_rate(const server_visit *v, const repetition *r, double rate) {
    add_sample(v, r->work->name, "", UNIT_RATE, rate, hash_texts(r));
    count_decode_work(v, r);
    bench_cell *cell = results_cell(v->results, r->work->name, UNIT_RATE, v->config);
    if (!cell) return;
    uint32_t looped = 0;
    for (size_t i = 0; i < r->count; i++) {
        cell->drafted += r->timings[i].drafted;
        cell->accepted += r->timings[i].accepted;
        looped += completion_loops(&r->calls[i].text);
    }
    cell->replies = (uint32_t)r->count;
    cell->looped = MAX(cell->looped, looped);
    /* Simultaneous streams share their passes, so one cannot be taken out. */
    if (looped) rate = r->work->kind == WORK_STREAMS ? 0 : decode_rate(r, false);
    if (rate > 0) results_append(v->results, &cell->without_loops, (sample){.round = v->round, .value = rate});
}

static void add_rates(const server_visit *v, const repetition *r) {
    double rate = decode_rate(r, true);
    if (*r->work->prompt_row)
        add_sample(v, r->work->prompt_row, "", UNIT_RATE, r->timings->prompt_tokens * 1000 / r->timings->prompt_ms,
                   r->work->decode_tokens == 1 ? hash_texts(r) : 0);
    if (*r->work->prompt_row && v->model.source)
        set_work(v, r->work->prompt_row, model_work_prompt(&v->model, (uint32_t)r->timings->prompt_tokens),
                 r->timings->prompt_tokens);
    if (rate > 0)
        add_decode_rate(v, r, rate);
    else if (r->work->kind == WORK_CHAT)
        mark_skipped(v, r->work, "the reply ended at its first token");
}

static pl_status add_stream_figures(const server_visit *v, const repetition *r, pl_error *error) {
    stream_figures f;
    if (!completion_stream_figures(r->calls, r->count, r->timings, &f)) return error_no_memory(error);
    const char *name = r->work->name;
    if (!f.overlapped && r->count > 1)
        add_note(v, r->work->name,
                 "the streams did not decode together, so the rate includes waiting (is -np too low?)");
    add_decode_rate(v, r, f.rate);
    add_sample(v, name, ", first token p50", UNIT_PERCENTILE_MS, f.first_ms[0], 0);
    add_sample(v, name, ", first token p95", UNIT_PERCENTILE_MS, f.first_ms[1], 0);
    add_sample(v, name, ", inter-token p50", UNIT_PERCENTILE_MS, f.between_ms[0], 0);
    add_sample(v, name, ", inter-token p95", UNIT_PERCENTILE_MS, f.between_ms[1], 0);
    return PL_OK;
}

static void add_turn_times(const server_visit *v, const repetition *r) {
    double warm_ms = 0;
    for (size_t i = 1; i < r->count; i++) {
        warm_ms += first_token_ms(&r->calls[i]) / (double)(r->count - 1);
        if (r->timings[i].prompt_tokens >= (double)json_array_size(json_object_get(r->calls[i].request, "prompt")))
            add_note(v, r->work->name, "a later turn reused nothing from the cache");
    }
    add_sample(v, r->work->name, ", cold", UNIT_MS, first_token_ms(&r->calls[0]), 0);
    add_sample(v, r->work->name, ", warm", UNIT_MS, warm_ms, hash_texts(r));
}

/* ---- Running a workload ---- */

static pl_status make_calls(const server_visit *v, repetition *r, const json_t *prompts, pl_error *error) {
    for (size_t i = 0; i < r->count; i++) {
        r->options.seed = (uint32_t)i + 1;
        r->calls[i] = completion_call(json_array_get(prompts, i), &r->options);
        if (!r->calls[i].request) return error_no_memory(error);
    }
    bool together = r->work->kind == WORK_STREAMS;
    if (together) TRY(client_exchange(&v->client, r->calls, r->count, error));
    for (size_t i = 0; i < r->count; i++) {
        if (!together) TRY(client_exchange(&v->client, &r->calls[i], 1, error));
        TRY(keep_record(v, r->work->name, r->rep, &r->calls[i], error));
        TRY(completion_read(&r->calls[i], &r->options, &r->timings[i], error));
        if (r->work->kind == WORK_CHAT && completion_thinks(&r->calls[i]))
            return error_set(error, PL_ERR_INVALID,
                             "the reply holds reasoning although thinking was turned off; if this model always thinks, "
                             "measure it with --workloads prompt,tg128");
    }
    return PL_OK;
}

static completion_options options_for(const workload *work, const bench_plan *plan) {
    return (completion_options){.tokens = work->decode_tokens,
                                .exactly = work->kind != WORK_CHAT,
                                .cache = work->kind == WORK_TURNS || (work->kind == WORK_CHAT && plan->warm),
                                .temperature = work->kind == WORK_CHAT ? plan->temperature : work->hot,
                                .schema = work->schema,
                                .prediction = work->prediction};
}

static pl_status repeat(const server_visit *v, const workload *work, uint32_t rep, const json_t *prompts,
                        pl_error *error) {
    char doing[BENCH_NAME_SIZE + 32];
    snprintf(doing, sizeof doing, "%s %u/%u", work->name, rep + 1, work->reps);
    show_progress(v, doing);
    repetition r = {work, rep, options_for(work, v->results->plan), .count = json_array_size(prompts)};
    r.calls = mem_zalloc(r.count, sizeof *r.calls);
    r.timings = mem_zalloc(r.count, sizeof *r.timings);
    pl_status status = r.calls && r.timings ? make_calls(v, &r, prompts, error) : error_no_memory(error);
    if (status == PL_OK && work->kind == WORK_STREAMS)
        status = add_stream_figures(v, &r, error);
    else if (status == PL_OK && work->kind == WORK_TURNS)
        add_turn_times(v, &r);
    else if (status == PL_OK)
        add_rates(v, &r);
    for (size_t i = 0; r.calls && i < r.count; i++) http_call_free(&r.calls[i]);
    mem_free(r.calls);
    mem_free(r.timings);
    return status;
}

static pl_status run_workload(const server_visit *v, const workload *work, pl_error *error) {
    json_t *prompts = json_object_get(v->prompts, work->name);
    if (!prompts) {
        TRY(prompts_make(&v->client, v->results->plan, work, v->has_template, &prompts, error));
        if (json_object_set_new(v->prompts, work->name, prompts)) return error_no_memory(error);
    }
    for (size_t i = 0; v->context_size && i < json_array_size(prompts); i++) {
        size_t needed = json_array_size(json_array_get(prompts, i)) + work->decode_tokens;
        if (needed > v->context_size)
            return error_set(error, PL_ERR_CONTEXT_LENGTH, "needs a context of %zu, has %zu", needed, v->context_size);
    }
    for (uint32_t rep = 0; rep < work->reps; rep++) TRY(repeat(v, work, rep, prompts, error));
    return PL_OK;
}

static pl_status run_workloads(server_visit *v, pl_error *error) {
    const bench_plan *plan = v->results->plan;
    for (size_t i = 0; i < plan->workload_count; i++) {
        const workload *work = &plan->workloads[i];
        v->workloads_done = i + 1;
        pl_error why;
        pl_status status = run_workload(v, work, &why);
        if (status == PL_ERR_CONTEXT_LENGTH)
            mark_skipped(v, work, why.message);
        else if (status != PL_OK)
            return error_set(error, status, "%s: %s", work->name, why.message);
    }
    return PL_OK;
}

/* ---- Starting ---- */

static pl_status warm_up(const server_visit *v, const char *name, uint32_t tokens, int64_t *first_us, pl_error *error) {
    completion_options options = {.tokens = tokens, .exactly = true};
    json_t *text = json_string(WARM_UP_TEXT);
    http_call call = completion_call(text, &options);
    json_decref(text);
    pl_status status = call.request ? client_exchange(&v->client, &call, 1, error) : error_no_memory(error);
    if (status == PL_OK) status = keep_record(v, name, 0, &call, error);
    if (status == PL_OK) status = completion_read(&call, &options, &(completion_timings){0}, error);
    *first_us = completion_first_token_us(&call);
    http_call_free(&call);
    return status;
}

/* Paceline serves while its weights load, and is slower until they have. Other servers have no such field. */
static pl_status await_weights(const server_visit *v, pl_error *error) {
    json_int_t least = INT64_MAX;
    for (int64_t moved_us = 0;; interrupt_sleep_us(LOADING_POLL_US)) {
        http_call call = {.path = "/props"};
        pl_status status = client_exchange(&v->client, &call, 1, error);
        json_int_t left =
            json_integer_value(json_object_get(json_object_get(call.reply, "engine"), "weight_bytes_left"));
        http_call_free(&call);
        if (status != PL_OK || !left) return status;
        if (left < least) moved_us = clock_now_us();
        least = MIN(least, left);
        if (clock_now_us() - moved_us > v->client.timeout_s * INT64_C(1000000))
            return error_set(error, PL_ERR_BUSY, "the server hung: it loaded no weights for %u s (--timeout)",
                             v->client.timeout_s);
    }
}

/* Opens the model as the server holds it, to count its work. */
static pl_status prepare_for_ceilings(server_visit *v, json_t *props, pl_error *error) {
    const char *path, *device, *isa, *weight_type, *kv_name;
    int threads;
    if (json_unpack(props, "{ss s{ss ss ss ss si}}", "model_path", &path, "engine", "device", &device, "cpu_isa", &isa,
                    "weight_type", &weight_type, "kv_type", &kv_name, "threads", &threads) != 0 ||
        strcmp(device, "cpu") != 0) {
        add_note(v, "ceilings", "they apply only to Paceline on the CPU");
        return PL_OK;
    }
    v->threads = (uint32_t)threads;
    snprintf(v->isa, sizeof v->isa, "%s", isa);
    TRY(kv_type_parse(kv_name, &v->model.kv, error));
    source_options options = {.quant = file_is_folder(path) ? weight_type : NULL};
    return source_open(path, &options, &v->model.source, error);
}

/* A server without /props is taken to have no template and to refuse by itself what does not fit. */
static pl_status read_properties(server_visit *v, pl_error *error) {
    http_call call = {.path = "/props"};
    pl_status status = client_exchange(&v->client, &call, 1, error);
    json_t *context = json_object_get(json_object_get(call.reply, "default_generation_settings"), "n_ctx");
    v->context_size = (size_t)MAX(json_integer_value(context), 0);
    v->has_template = json_string_length(json_object_get(call.reply, "chat_template")) > 0;
    json_t *engine = json_object_get(call.reply, "engine"), *gpu = json_object_get(engine, "device_model");
    if (json_is_string(gpu)) add_note(v, "GPU", json_string_value(gpu));
    json_t *server =
        json_pack("{sO? sO? sO? sb sO* sO*}", "build_info", json_object_get(call.reply, "build_info"), "n_ctx", context,
                  "total_slots", json_object_get(call.reply, "total_slots"), "has_chat_template", v->has_template,
                  "device", json_object_get(engine, "device"), "device_model", gpu);
    if (status == PL_OK && v->results->ceilings) status = prepare_for_ceilings(v, call.reply, error);
    http_call_free(&call);
    return json_object_set_new(v->record, "server", server) && status == PL_OK ? error_no_memory(error) : status;
}

pl_status measure_server(server_visit *v, pl_error *error) {
    if (json_object_set_new(v->record, "requests", json_array())) return error_no_memory(error);
    show_progress(v, "starting");
    int64_t first_token_us, warm_us;
    TRY(client_await_health(&v->client, error));
    TRY(warm_up(v, "start", 1, &first_token_us, error));
    TRY(await_weights(v, error));
    TRY(warm_up(v, "warm-up", WARM_UP_TOKENS, &warm_us, error));
    TRY(read_properties(v, error));
    pl_status status = run_workloads(v, error);
    add_sample(v, "start to first token", "", UNIT_MS, (double)(first_token_us - v->client.server->started_us) / 1000,
               0);
    TRY(status);
    uint64_t peak = process_peak_bytes(v->client.server);
    TRY(process_check_running(v->client.server, error));
    if (peak) add_sample(v, "peak memory", "", UNIT_MIB, (double)peak / (1 << 20), 0);
    return v->results->failed || v->results->notes.failed ? error_no_memory(error) : PL_OK;
}
