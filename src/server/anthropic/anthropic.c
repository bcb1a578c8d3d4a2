#include "server/anthropic/anthropic.h"

#include "server/anthropic/messages.h"
#include "server/anthropic/messages_read.h"

static json_t *count_tokens(const fields *f, const service *s) {
    query q = {.options = s->config->sampling, .n = 1};
    messages_read_prompt(&q, f, s);
    size_t count = 0;
    if (!f->refusal->status) {
        pl_string chat = buf_string(&q.prompts[0].chat);
        pl_token *tokens = NULL;
        pl_error error;
        pl_status status = pl_chat_tokenize(s->engine, chat.data, chat.length, &tokens, &count, &error);
        refuse_unless_ok(f->refusal, status, &error);
        pl_free(tokens);
    }
    query_free(&q);
    return f->refusal->status ? NULL : json_pack("{sI}", "input_tokens", (json_int_t)count);
}

static const route routes[] = {
    {"/v1/messages", .endpoint = &anthropic_messages},
    {"/v1/messages/count_tokens", .post = count_tokens},
    {0},
};

const dialect anthropic_dialect = {
    .routes = routes,
    .path_prefix = "/v1/messages",
    .key_headers = bearer_or_x_api_key,
    .error_body = anthropic_error,
};
