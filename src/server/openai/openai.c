#include "server/openai/openai.h"

#include "server/openai/chat.h"
#include "server/openai/completions.h"
#include "server/openai/objects.h"
#include "server/openai/responses.h"

/* `max_model_len` is vLLM's addition, and `meta` is llama-server's. */
static json_t *get_model(const service *s) {
    const pl_engine_info *info = s->info;
    json_t *meta = json_pack("{sI sI sI sI sI}", "n_vocab", (json_int_t)info->vocab_size, "n_ctx",
                             (json_int_t)info->context_size, "n_ctx_train", (json_int_t)info->trained_context,
                             "n_params", (json_int_t)info->parameters, "size", (json_int_t)info->weight_bytes);
    return json_pack("{ss ss sI so sI so}", "object", "model", "owned_by", "paceline", "created",
                     (json_int_t)s->created, "id", node_string(s->config->model_name), "max_model_len",
                     (json_int_t)info->context_size, "meta", meta);
}

static json_t *list_models(const service *s) {
    return json_pack("{ss s[o]}", "object", "list", "data", get_model(s));
}

static const route routes[] = {
    {"/v1/chat/completions", .endpoint = &openai_chat},
    {"/chat/completions", .endpoint = &openai_chat},
    {"/v1/completions", .endpoint = &openai_completions},
    {"/v1/responses", .endpoint = &openai_responses},
    {"/responses", .endpoint = &openai_responses},
    {"/v1/models", .get = list_models},
    {"/models", .get = list_models},
    {"/v1/models/", .get = get_model},
    {0},
};

const dialect openai_dialect = {.routes = routes, .key_headers = bearer_or_x_api_key, .error_body = openai_error};
