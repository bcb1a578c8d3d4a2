/* Requests, in public. A reply's reasoning is split from its content here, on the reader's thread. */
#include "api/prompt.h"
#include "api/request_options.h"
#include "base/mem.h"
#include "chat/reasoning.h"

struct pl_request {
    engine *core;
    request *inner;
    reply_form form;

    /* With form.has_reasoning. */
    reasoning_splitter splitter;
    buf reasoning, content;
    pl_event event;
    pl_stats stats_on_failure;
};

static pl_status make_prompt(const pl_engine *e, const pl_request_options *options, prompt *out, pl_error *error) {
    if (options->chat.data) return prompt_from_chat(e, options->chat, out, error);
    if (options->text.data) return prompt_from_text(e, options->text, out, error);
    *out = (prompt){.tokens = options->tokens, .count = options->token_count};
    if (!options->sibling) return PL_OK;
    if (options->sibling->core != e->core) return error_set(error, PL_ERR_INVALID, "sibling belongs to another engine");
    out->tokens = pl_request_prompt(options->sibling, &out->count);
    out->form = options->sibling->form;
    return PL_OK;
}

static pl_status enqueue(pl_engine *e, const pl_request_options *options, const prompt *p, request_spec *spec,
                         pl_request **out, pl_error *error) {
    TRY(prompt_check(e, p, options->max_tokens > 0, error));
    spec->prompt = p->tokens;
    spec->prompt_count = (uint32_t)p->count;
    spec->max_tokens = MIN(options->max_tokens, e->info.context_size - spec->prompt_count);
    spec->decode_flags = p->form.is_chat ? DECODE_TEXT_START : 0;
    spec->sibling = options->sibling ? options->sibling->inner : NULL;

    pl_request *r = mem_alloc(1, sizeof *r);
    if (!r) return error_no_memory(error);
    *r = (pl_request){.core = e->core,
                      .form = p->form,
                      .splitter = reasoning_start(p->form.has_reasoning, p->form.starts_in_reasoning)};
    pl_status status = engine_submit(e->core, spec, &r->inner, error);
    if (status == PL_OK)
        *out = r;
    else
        mem_free(r);
    return status;
}

pl_status pl_request_submit(pl_engine *e, const pl_request_options *options, pl_request **out, pl_error *error) {
    *out = NULL;
    pl_request_options known = PL_REQUEST_OPTIONS_INIT;
    request_spec spec;
    TRY(sized_read(options, &known, sizeof known, "PL_REQUEST_OPTIONS_INIT", error));
    TRY(request_options_resolve(&known, &e->info, &spec, error));
    TRY(engine_check_room(e->core, error)); /* before the work of tokenizing */
    prompt p = {0};
    pl_status status = make_prompt(e, &known, &p, error);
    if (status == PL_OK) status = enqueue(e, &known, &p, &spec, out, error);
    mem_free(p.owned);
    return status;
}

/* Text was lost, so the reply must not pass for whole. */
static void fail_for_memory(pl_request *r) {
    static const pl_error no_memory = {PL_ERR_MEMORY, "out of memory"};
    pl_request_cancel(r);
    if (r->event.kind != PL_EVENT_DONE) return;
    r->stats_on_failure = *r->event.stats;
    r->stats_on_failure.finish = PL_FINISH_ERROR;
    r->event.stats = &r->stats_on_failure;
    r->event.error = &no_memory;
}

const pl_event *pl_request_next(pl_request *r, int timeout_ms) {
    const pl_event *event = request_next(r->inner, timeout_ms);
    if (!event || !r->form.has_reasoning || event->kind == PL_EVENT_PROMPT_TOKEN) return event;
    buf_truncate(&r->reasoning, 0);
    buf_truncate(&r->content, 0);
    reasoning_feed(&r->splitter, event->text.data, event->text.length, &r->reasoning, &r->content);
    if (event->kind == PL_EVENT_DONE) reasoning_finish(&r->splitter, &r->reasoning, &r->content);
    r->event = *event;
    r->event.reasoning = (pl_string){buf_text(&r->reasoning), r->reasoning.length};
    r->event.text = (pl_string){buf_text(&r->content), r->content.length};
    if (r->reasoning.failed || r->content.failed) fail_for_memory(r);
    return &r->event;
}

const pl_token *pl_request_prompt(const pl_request *r, size_t *count) {
    return request_prompt(r->inner, count);
}

void pl_request_cancel(pl_request *r) {
    engine_cancel(r->core, r->inner);
}

void pl_request_release(pl_request *r) {
    if (!r) return;
    engine_release(r->core, r->inner);
    reasoning_free(&r->splitter);
    buf_free(&r->reasoning);
    buf_free(&r->content);
    mem_free(r);
}
