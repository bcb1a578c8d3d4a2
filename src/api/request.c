/* Requests, in public. A reply's reasoning is split from its content here, on the reader's thread. */
#include <string.h>

#include "api/prompt.h"
#include "api/request_options.h"
#include "base/mem.h"
#include "chat/reasoning.h"

struct pl_request {
    const pl_engine *engine;
    engine_request *inner;
    reply_form form;

    /* With form.has_reasoning. */
    reasoning_splitter splitter;
    buf reasoning, content;
    pl_event event;
    pl_stats stats_on_failure;
};

static pl_status make_prompt(const pl_engine *engine, const pl_request_options *options, prompt *out, pl_error *error) {
    if (options->chat.data) return prompt_from_chat(engine, options->chat, out, error);
    if (options->text.data) return prompt_from_text(engine, options->text, out, error);
    *out = (prompt){.tokens = options->tokens, .count = options->token_count};
    if (!options->sibling) return PL_OK;
    if (options->sibling->engine != engine)
        return error_set(error, PL_ERR_INVALID, "sibling belongs to another engine");
    out->tokens = pl_request_prompt(options->sibling, &out->count);
    out->form = options->sibling->form;
    return PL_OK;
}

static pl_status enqueue(pl_engine *engine, const pl_request_options *options, const prompt *p, request_spec *spec,
                         pl_request **out, pl_error *error) {
    TRY(prompt_check(engine, p, options->max_tokens > 0, error));
    spec->prompt = p->tokens;
    spec->prompt_count = (uint32_t)p->count;
    spec->max_tokens = MIN(options->max_tokens, engine->info.context_size - spec->prompt_count);
    spec->decode_flags = p->form.is_chat ? DECODE_TEXT_START : 0;
    spec->sibling = options->sibling ? options->sibling->inner : NULL;

    pl_request *request = mem_alloc(1, sizeof *request);
    if (!request) return error_no_memory(error);
    *request = (pl_request){.engine = engine,
                            .form = p->form,
                            .splitter = reasoning_start(p->form.has_reasoning, p->form.starts_in_reasoning)};
    pl_status status = engine_submit(engine->core, spec, &request->inner, error);
    if (status == PL_OK)
        *out = request;
    else
        mem_free(request);
    return status;
}

pl_status pl_request_submit(pl_engine *engine, const pl_request_options *options, pl_request **request,
                            pl_error *error) {
    *request = NULL;
    pl_request_options known = PL_REQUEST_OPTIONS_INIT;
    request_spec spec;
    TRY(sized_read(options, &known, sizeof known, "PL_REQUEST_OPTIONS_INIT", error));
    TRY(request_options_resolve(&known, &engine->info, &spec, error));
    TRY(engine_check_room(engine->core, error)); /* before the work of tokenizing */
    prompt p = {0};
    pl_status status = make_prompt(engine, &known, &p, error);
    if (status == PL_OK) status = enqueue(engine, &known, &p, &spec, request, error);
    mem_free(p.owned);
    return status;
}

/* Text was lost, so the reply must not pass for whole. */
static void fail_for_memory(pl_request *request) {
    static const pl_error no_memory = {PL_ERR_MEMORY, "out of memory"};
    pl_request_cancel(request);
    if (request->event.kind != PL_EVENT_DONE) return;
    request->stats_on_failure = *request->event.stats;
    request->stats_on_failure.finish = PL_FINISH_ERROR;
    request->event.stats = &request->stats_on_failure;
    request->event.error = &no_memory;
}

static void split(pl_request *request, pl_string text) {
    reasoning_feed(&request->splitter, text.data, text.length, &request->reasoning, &request->content);
}

/* Where a tag of reasoning is a control token, its event has no text. */
static void split_hidden_tag(pl_request *request, pl_token token) {
    const tokenizer *t = request->engine->tokenizer;
    if (token == TOKEN_NONE || !tokenizer_is_control(t, token)) return;
    pl_string bytes = tokenizer_token_bytes(t, token);
    if (strcmp(bytes.data, REASONING_OPEN) == 0 || strcmp(bytes.data, REASONING_CLOSE) == 0) split(request, bytes);
}

const pl_event *pl_request_next(pl_request *request, int timeout_ms) {
    const pl_event *event = request_next(request->inner, timeout_ms);
    if (!event || !request->form.has_reasoning || event->kind == PL_EVENT_PROMPT_TOKEN) return event;
    buf_truncate(&request->reasoning, 0);
    buf_truncate(&request->content, 0);
    split(request, event->text);
    split_hidden_tag(request, event->token);
    if (event->kind == PL_EVENT_DONE) reasoning_finish(&request->splitter, &request->reasoning, &request->content);
    request->event = *event;
    request->event.reasoning = (pl_string){buf_text(&request->reasoning), request->reasoning.length};
    request->event.text = (pl_string){buf_text(&request->content), request->content.length};
    if (request->reasoning.failed || request->content.failed) fail_for_memory(request);
    return &request->event;
}

const pl_token *pl_request_prompt(const pl_request *request, size_t *count) {
    return request_prompt(request->inner, count);
}

void pl_request_cancel(pl_request *request) {
    engine_cancel(request->engine->core, request->inner);
}

void pl_request_release(pl_request *request) {
    if (!request) return;
    engine_release(request->engine->core, request->inner);
    reasoning_free(&request->splitter);
    buf_free(&request->reasoning);
    buf_free(&request->content);
    mem_free(request);
}
