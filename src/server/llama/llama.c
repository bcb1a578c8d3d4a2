#include "server/llama/llama.h"

#include "base/mem.h"
#include "base/utf8.h"
#include "server/llama/completion.h"
#include "server/openai/chat.h"
#include "server/openai/objects.h"

/* ---- The tokenizer and the template ---- */

/* A token that is only part of a character is given as its bytes. */
static json_t *piece(const service *s, pl_token token) {
    pl_string text = service_token_text(s, token);
    if (utf8_is_valid(text.data, text.length)) return json_pack("{si so}", "id", token, "piece", node_text(text));
    buf bytes = {0};
    openai_write_bytes(&bytes, text);
    return json_pack("{si so}", "id", token, "piece", node_take_verbatim(&bytes));
}

static json_t *tokenize(const fields *f, const service *s) {
    pl_string text = fields_text(fields_need(f, "content", FIELD_STRING));
    unsigned flags =
        (fields_bool(f, "add_special", fields_bool(f, "add_special_tokens", false)) ? PL_TOKENIZE_ADD_SPECIAL : 0) |
        (fields_bool(f, "parse_special", true) ? PL_TOKENIZE_PARSE_SPECIAL : 0);
    bool with_pieces = fields_bool(f, "with_pieces", false);
    if (f->refusal->status) return NULL;

    pl_token *tokens;
    size_t count;
    pl_error error;
    pl_status status = pl_tokenize(s->engine, text.data, text.length, flags, &tokens, &count, &error);
    if (!refuse_unless_ok(f->refusal, status, &error)) return NULL;
    if (with_pieces && count > s->max_json_values)
        refuse_field(f->refusal, "with_pieces", "would list %zu tokens; the limit is %zu (--max-json-values)", count,
                     s->max_json_values);
    buf list = {0};
    for (size_t i = 0; i < count && !f->refusal->status; i++) {
        if (with_pieces)
            node_write(list_next_item(&list), piece(s, tokens[i]));
        else
            buf_printf(list_next_item(&list), "%d", tokens[i]);
    }
    pl_free(tokens);
    return json_pack("{so}", "tokens", node_take_list(&list));
}

static json_t *detokenize(const fields *f, const service *s) {
    const json_t *tokens = fields_need(f, "tokens", FIELD_ARRAY);
    for (size_t i = 0; i < json_array_size(tokens); i++)
        if (json_is_string(json_array_get(tokens, i))) refuse_field(f->refusal, "tokens", "must hold ids, not text");
    query_prompt prompt = {0};
    query_prompt_add_tokens(&prompt, tokens, "tokens", s, f->refusal);
    if (!f->refusal->status) query_prompt_decode(&prompt, s, f->refusal);
    json_t *answer = json_pack("{so}", "content", node_text(prompt.text));
    query_prompt_free(&prompt);
    return answer;
}

static json_t *apply_template(const fields *f, const service *s) {
    query q = {.options = s->config->sampling, .n = 1};
    openai_chat_read_prompt(&q, f, s);
    json_t *answer = NULL;
    if (!f->refusal->status) {
        pl_string chat = buf_string(&q.prompts[0].chat);
        char *text = NULL;
        size_t length;
        pl_error error;
        pl_status status = pl_chat_render(s->engine, chat.data, chat.length, &text, &length, &error);
        if (refuse_unless_ok(f->refusal, status, &error))
            answer = json_pack("{so}", "prompt", node_text((pl_string){text, length}));
        pl_free(text);
    }
    query_free(&q);
    return answer;
}

/* ---- The server itself ---- */

/* Paceline's own addition to /props. */
static json_t *engine_props(const service *s) {
    const pl_engine_info *info = s->info;
    pl_engine_load load = PL_ENGINE_LOAD_INIT;
    pl_engine_get_load(s->engine, &load);
    json_t *engine =
        json_pack("{sI sI sI sI}", "threads", (json_int_t)info->threads, "kv_tokens", (json_int_t)info->kv_tokens,
                  "max_queue", (json_int_t)info->max_waiting, "ubatch_size", (json_int_t)info->ubatch_size);
    engine = node_set(engine, "streamed_bytes", json_integer((json_int_t)info->streamed_bytes));
    engine = node_set(engine, "weight_bytes_left", json_integer((json_int_t)load.weight_bytes_left));
    engine = node_set(engine, "architecture", node_string(info->architecture));
    engine = node_set(engine, "weight_type", node_string(info->weight_type));
    engine = node_set(engine, "kv_type", node_string(info->kv_type));
    engine = node_set(engine, "cpu_isa", node_string(info->cpu_isa));
    if (info->placement) engine = node_set(engine, "placement", node_string(info->placement));
    engine = node_set(engine, "device", node_string(info->device));
    return info->device_model ? node_set(engine, "device_model", node_string(info->device_model)) : engine;
}

static json_t *get_props(const service *s) {
    const pl_engine_info *info = s->info;
    const server_config *config = s->config;
    int64_t seed = config->fixed_seed ? (int64_t)config->sampling.seed : -1;
    json_t *props =
        json_pack("{s{sI so} sI s{sb sb}}", "default_generation_settings", "n_ctx", (json_int_t)info->context_size,
                  "params", llama_settings(&config->sampling, seed, info), "total_slots", (json_int_t)info->max_running,
                  "modalities", "vision", false, "audio", false);
    props = node_set(props, "model_alias", node_string(config->model_name));
    props = node_set(props, "model_path", node_string(config->model_path));
    if (info->lora) props = node_set(props, "lora", node_string(info->lora));
    props = node_set(props, "chat_template", node_string(info->chat_template ? info->chat_template : ""));
    if (info->tool_format) props = node_set(props, "tool_format", node_string(info->tool_format));
    props = node_set(props, "bos_token", node_text(service_token_text(s, info->bos_token)));
    props = node_set(props, "eos_token", node_text(service_token_text(s, info->eos_token)));
    props = node_set(props, "build_info", json_string("paceline-" PACELINE_VERSION));
    return node_set(props, "engine", engine_props(s));
}

static void send_health(http_exchange *x, const server_status *status, refusal *why) {
    refuse_unless_ready(status->phase, why);
    if (why->status) return;
    pl_engine_load load = PL_ENGINE_LOAD_INIT;
    pl_engine_get_load(status->service->engine, &load);
    if (load.loading_failed) {
        refuse(why, 503, "loading_failed", "the model's weights cannot be read; the log says why");
        return;
    }
    buf body = {0};
    node_write(&body, json_pack("{ss}", "status", "ok"));
    http_send(x, 200, HTTP_JSON, &body);
    buf_free(&body);
}

static void send_metrics(http_exchange *x, const server_status *status, refusal *why) {
    (void)why;
    buf text = {0};
    metrics_write(status->metrics, status->service->engine, status->connections, status->service->memory->used, &text);
    http_send(x, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
    buf_free(&text);
}

static const route routes[] = {
    {"/completion", .endpoint = &llama_completion},
    {"/completions", .endpoint = &llama_completion},
    {"/tokenize", .post = tokenize},
    {"/detokenize", .post = detokenize},
    {"/apply-template", .post = apply_template},
    {"/props", .get = get_props},
    {"/health", .get_any_time = send_health, .needs_no_key = true},
    {"/v1/health", .get_any_time = send_health, .needs_no_key = true},
    {"/metrics", .get_any_time = send_metrics},
    {0},
};

const dialect llama_dialect = {.routes = routes, .key_headers = bearer_or_x_api_key, .error_body = openai_error};
