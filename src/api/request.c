/* The public functions of a request. A chat's tool calls are parsed here, on the thread that reads the events. */
#include <stdio.h>

#include "api/known_output.h"
#include "api/request_options.h"
#include "api/sized.h"
#include "base/mem.h"
#include "chat/reader.h"

struct pl_request {
    const pl_engine *engine;
    engine_request *inner;
    reply_form form;
    grammar *grammar;      /* for siblings and peers */
    size_t grammar_memory; /* 0 unless it was compiled for this request */

    chat_reader reader; /* if a tool may be called */
    pl_event event;
    pl_stats stats;
    char warning[128];
};

static pl_status check_peer(const pl_engine *engine, const pl_request_options *options, pl_error *error) {
    const pl_request *peer = options->peer;
    if (peer && peer->engine != engine) return error_set(error, PL_ERR_INVALID, "peer belongs to another engine");
    if (peer && (peer->form.is_chat || options->chat.data || options->sibling))
        return error_set(error, PL_ERR_INVALID, "peer is only for prompts of text or tokens");
    return PL_OK;
}

/* The request whose grammar and scheduling group this one shares, or NULL. */
static const pl_request *earlier_of(const pl_request_options *options) {
    return options->sibling ? options->sibling : options->peer;
}

static pl_status make_prompt(const pl_engine *engine, const pl_request_options *options, prompt *out, pl_error *error) {
    if (options->chat.data) {
        TRY(prompt_from_chat(engine, options->chat, out, error));
        reply_shape *shape = &out->form.shape;
        shape->content_is_fixed = (options->json_schema.data || options->grammar.length || options->regex.length) &&
                                  shape->tools.use != TOOLS_REQUIRED;
        return PL_OK;
    }
    if (options->text.data) return prompt_from_text(engine, options->text, out, error);
    *out = (prompt){.tokens = options->tokens, .count = options->token_count};
    if (!options->sibling) return PL_OK;
    if (options->sibling->engine != engine)
        return error_set(error, PL_ERR_INVALID, "sibling belongs to another engine");
    out->tokens = pl_request_prompt(options->sibling, &out->count);
    out->form = options->sibling->form;
    tool_offer_retain(&out->form.shape.tools);
    return PL_OK;
}

static pl_status enqueue(pl_engine *engine, const pl_request_options *options, const prompt *p,
                         const known_output *known, request_spec *spec, pl_request **out, pl_error *error) {
    spec->grammar = known->grammar;
    const reply_shape *shape = &p->form.shape;
    spec->prediction = known->prediction;
    spec->prediction_count = (uint32_t)known->prediction_count;
    spec->prompt = p->tokens;
    spec->prompt_count = (uint32_t)p->count;
    spec->max_tokens = MIN(options->max_tokens, engine->info.context_size - spec->prompt_count);
    spec->decode_flags = p->form.is_chat && !shape->is_continued ? DECODE_TEXT_START : 0;
    spec->splitter = reply_splitter(shape);
    spec->sibling = options->sibling ? options->sibling->inner : NULL;
    spec->peer = options->peer ? options->peer->inner : NULL;

    buf markers = {0};
    reply_list_markers(shape, &markers);
    spec->shown_controls = markers.data;
    pl_request *request = markers.failed ? NULL : mem_alloc(1, sizeof *request);
    if (request) *request = (pl_request){.engine = engine, .form = p->form, .grammar = known->grammar};
    pl_status status = request ? engine_submit(engine->core, spec, &request->inner, error) : error_no_memory(error);
    buf_free(&markers);
    if (status != PL_OK) {
        mem_free(request);
        return status;
    }
    if (shape->tools.callable) request->reader = chat_reader_start(shape, known->grammar);
    tool_offer_retain(&shape->tools);
    grammar_retain(request->grammar);
    if (request->grammar && !earlier_of(options)) request->grammar_memory = grammar_memory(request->grammar);
    *out = request;
    return PL_OK;
}

pl_status pl_request_submit(pl_engine *engine, const pl_request_options *options, pl_request **request,
                            pl_error *error) {
    *request = NULL;
    pl_request_options known = PL_REQUEST_OPTIONS_INIT;
    request_spec spec;
    TRY(sized_read(options, &known, sizeof known, "PL_REQUEST_OPTIONS_INIT", error));
    TRY(request_options_resolve(&known, &engine->info, &spec, error));
    TRY(check_peer(engine, &known, error));
    const pl_request *earlier = earlier_of(&known);
    TRY(engine_check_room(engine->core, earlier != NULL, error)); /* before the work of tokenizing */
    prompt p = {0};
    pl_status status = make_prompt(engine, &known, &p, error);
    known_output output = {0};
    if (status == PL_OK) status = prompt_check(engine, &p, known.max_tokens > 0, error);
    if (status == PL_OK)
        status = known_output_make(engine, &known, &p, earlier ? earlier->grammar : NULL, &output, error);
    if (status == PL_OK) status = enqueue(engine, &known, &p, &output, &spec, request, error);
    known_output_free(&output);
    prompt_free(&p);
    return status;
}

/* Text was lost, so the reply must not pass for whole. */
static void fail_for_memory(pl_request *request) {
    static const pl_error no_memory = {PL_ERR_MEMORY, "out of memory"};
    pl_request_cancel(request);
    if (request->event.kind != PL_EVENT_DONE) return;
    request->stats.finish = PL_FINISH_ERROR;
    request->event.error = &no_memory;
}

static void add_warning(pl_request *request) {
    size_t count = request->form.pictures_left_out;
    if (!count) return;
    snprintf(request->warning, sizeof request->warning,
             "%zu %s left out of the tools' results, because this model cannot see pictures", count,
             count == 1 ? "picture was" : "pictures were");
    request->stats.warning = request->warning;
}

const pl_event *pl_request_next(pl_request *request, int timeout_ms) {
    const pl_event *event = request_next(request->inner, timeout_ms);
    if (!event || !request->form.is_chat || event->kind == PL_EVENT_PROMPT_TOKEN) return event;
    request->event = *event;
    if (event->kind == PL_EVENT_DONE) {
        request->stats = *event->stats;
        request->event.stats = &request->stats;
        add_warning(request);
    }
    bool ends_in_reasoning = event->kind == PL_EVENT_DONE && request_ended_in_reasoning(request->inner);
    if (request->form.shape.tools.callable && !chat_reader_read(&request->reader, &request->event, ends_in_reasoning))
        fail_for_memory(request);
    return &request->event;
}

const pl_token *pl_request_prompt(const pl_request *request, size_t *count) {
    return request_prompt(request->inner, count);
}

size_t pl_request_memory(const pl_request *request) {
    return sizeof *request + request->grammar_memory + request_memory(request->inner);
}

void pl_request_cancel(pl_request *request) {
    engine_cancel(request->engine->core, request->inner);
}

void pl_request_release(pl_request *request) {
    if (!request) return;
    engine_release(request->engine->core, request->inner);
    grammar_release(request->grammar);
    chat_reader_free(&request->reader);
    tool_offer_release(&request->form.shape.tools);
    mem_free(request);
}
