#include "workload.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "api/engine.h"
#include "backend/cpu/cpu.h"
#include "inject.h"
#include "support/test.h"

#define TEXT(literal) ((pl_string){literal, sizeof(literal) - 1})
#define STORY "On Monday it rained, on Tuesday it rained, on Wednesday it rained, on "

static const char TEMPLATE[] =
    "{% set ns = namespace(n=0) %}{% macro turn(m) %}<|turn|>{{ m.content | trim }}{% for c in m.tool_calls %}"
    "<tool_call>\n{{ {'name': c.function.name, 'arguments': c.function.arguments} | tojson }}\n</tool_call>"
    "{% endfor %}<|end|>{% endmacro %}"
    "{% for t in tools or [] %}{{ t.function.name ~ t.function.description }}{% endfor %}"
    "{% for m in messages %}{% set ns.n = ns.n + 1 %}{{ turn(m) }}{% endfor %}{{ '<|turn|>' ~ ns.n }}";

/* The engine is held in a pass while the requests are submitted, so that they meet it in the same order every time. */
static pl_status (*finish_pass)(backend *self, pl_error *error);
static atomic_bool holds_next_pass;
static sem_t is_held, may_go;
static pl_request *_Atomic to_cancel;

static pl_status watch_pass(backend *self, pl_error *error) {
    if (atomic_exchange(&holds_next_pass, false)) {
        sem_post(&is_held);
        sem_wait(&may_go);
    }
    if (to_cancel && inject_strikes(FAULT_STEP)) pl_request_cancel(to_cancel);
    return finish_pass(self, error);
}

static pl_status open_watched(const char *name, const kernels *table, pool *threads, backend **out, pl_error *error) {
    (void)name;
    TRY(cpu_backend_create(table, threads, out, error));
    finish_pass = (*out)->wait;
    (*out)->wait = watch_pass;
    return PL_OK;
}

static pl_engine_options engine_options(const char *model, const char *cache_dir) {
    pl_engine_options options = PL_ENGINE_OPTIONS_INIT;
    options.draft_model = model;
    options.kv_tokens = 256;
    options.max_running = 4;
    options.ubatch_size = 48;
    options.draft_depth = 3;
    options.cache_dir = cache_dir;
    return options;
}

pl_status workload_open(const char *model, const char *cache_dir, pl_engine **engine, pl_error *error) {
    pl_engine_options options = engine_options(model, cache_dir);
    options.model = model;
    options.chat_template = TEMPLATE;
    options.threads = 1;
    return engine_create_on(&options, open_watched, engine, error);
}

workload_parts workload_open_parts(const char *model) {
    workload_parts parts = {.path = model};
    pl_model_options files = {.size = sizeof files, .path = model, .chat_template = TEMPLATE};
    pl_runtime_options threads = {.size = sizeof threads, .threads = 1};
    pl_error error;
    assert_ok(pl_model_open(&files, &parts.model, &error), &error);
    assert_ok(pl_runtime_create(&threads, &parts.runtime, &error), &error);
    return parts;
}

pl_engine *workload_start(const workload_parts *parts, const char *cache_dir) {
    pl_engine_options options = engine_options(parts->path, cache_dir);
    options.opened_model = parts->model;
    options.runtime = parts->runtime;
    pl_engine *engine;
    pl_error error;
    assert_ok(engine_create_on(&options, open_watched, &engine, &error), &error);
    return engine;
}

static pl_request_options options_of(size_t index, const pl_request *previous) {
    static const pl_string stop = {"zzz", 3};
    static const pl_logit_bias bias = {'a', 2};
    pl_request_options o = PL_REQUEST_OPTIONS_INIT;
    o.max_tokens = 24;
    o.seed = index;
    o.temperature = 4;
    if (index == 0) {
        o.text = TEXT(STORY "Thursday");
        o.prediction = TEXT(" it rained");
        o.logprobs = o.ignore_eos = true;
        o.temperature = 0;
    } else if (index == 1) {
        o.chat = TEXT("{\"messages\": [{\"role\": \"user\", \"content\": \"Weather?\"}]}");
        o.json_schema =
            TEXT("{\"properties\": {\"day\": {\"type\": \"string\", \"pattern\": \"^[MT][a-e]$\"}, \"mm\":"
                 "{\"type\": \"array\", \"items\": {\"enum\": [1, 20]}, \"uniqueItems\": true, \"minItems\": 2}},"
                 "\"required\": [\"day\", \"mm\"], \"type\": \"object\"}");
    } else if (index == 2) {
        o.chat = TEXT("{\"messages\": [{\"role\": \"user\", \"content\": \"Go\"}], \"tool_choice\": \"required\","
                      "\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"f\", \"parameters\":"
                      "{\"properties\": {\"n\": {\"type\": \"integer\", \"maximum\": 9}}, \"required\": [\"n\"]}}}]}");
        o.max_tokens = 56;
    } else if (index == 3 || !previous) {
        o.text = TEXT(STORY "Friday");
        o.grammar = TEXT("word ::= [a-c]+ | \"(\" word \")\"\n"
                         "root ::= <|turn|>? word \", \" root | <[0]> !<think>*");
    } else {
        o.sibling = previous;
    }
    if (index == 1 || index == 2) { /* random weights would spend their tokens on whitespace, escapes and decimals */
        static const pl_logit_bias idle[] = {{' ', -99},  {'\t', -99}, {'\n', -99},
                                             {'\r', -99}, {'\\', -99}, {'.', -99}};
        o.logit_bias = idle;
        o.logit_bias_count = sizeof idle / sizeof *idle;
        o.max_tokens += 8;
    }
    if (index >= 3) {
        o.stop = &stop;
        o.logit_bias = &bias;
        o.stop_count = o.logit_bias_count = 1;
        o.repeat_penalty = 1.2f;
        o.dry_multiplier = 1;
        o.logprobs = true;
        o.top_logprobs = 2;
    }
    return o;
}

static void note(outcome *out, const pl_event *event) {
    char *at = out->said + strlen(out->said), *end = out->said + sizeof out->said;
    assert_true(end - at > 256);
    if (event->kind == PL_EVENT_TOKEN) at += sprintf(at, "[%d %a]", event->token, (double)event->logprob);
    at += sprintf(at, "%.*s", (int)event->text.length, event->text.data);
    for (const pl_call_delta *call = event->calls; call && call < event->calls + event->call_count; call++)
        at += sprintf(at, "(%s %.*s)", call->name ? call->name : "", (int)call->arguments.length,
                      call->arguments.length ? call->arguments.data : "");
    if (event->kind != PL_EVENT_DONE) return;
    out->stats = *event->stats;
    if (event->error) out->error = *event->error;
    out->status = out->stats.finish == PL_FINISH_CANCELLED ? PL_ERR_CANCELLED : out->error.status;
}

static pl_request *hold(pl_engine *engine) {
    sem_init(&is_held, 0, 0);
    sem_init(&may_go, 0, 0);
    holds_next_pass = true;
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.text = TEXT("x");
    options.max_tokens = 0;
    options.cache_prompt = false;
    pl_request *request;
    pl_error error;
    assert_ok(pl_request_submit(engine, &options, &request, &error), &error);
    sem_wait(&is_held);
    return request;
}

void workload_wait(pl_engine *engine) {
    struct pollfd news = {.fd = pl_engine_event_fd(engine), .events = POLLIN};
    pl_engine_load load = PL_ENGINE_LOAD_INIT;
    for (pl_engine_get_load(engine, &load); load.running + load.waiting; pl_engine_get_load(engine, &load)) {
        assert_int_equal(poll(&news, 1, 60000), 1);
        eventfd_read(news.fd, &(eventfd_t){0});
    }
    assert_int_equal(load.kv_tokens_live, 0);
}

void workload_run(pl_engine *engine, size_t count, size_t victim, outcome out[WORKLOAD_REQUESTS]) {
    inject_pause(true);
    pl_request *holder = hold(engine), *requests[WORKLOAD_REQUESTS] = {0};
    inject_pause(false);
    for (size_t i = 0; i < count; i++) {
        pl_request_options options = options_of(i, i ? requests[i - 1] : NULL);
        out[i] = (outcome){0};
        out[i].status = pl_request_submit(engine, &options, &requests[i], &out[i].error);
    }
    to_cancel = requests[victim];
    sem_post(&may_go);
    workload_wait(engine);
    to_cancel = NULL;
    for (size_t i = 0; i < count; i++) {
        for (const pl_event *event; requests[i] && (event = pl_request_next(requests[i], -1));) note(&out[i], event);
        pl_request_release(requests[i]);
    }
    pl_request_release(holder);
}
