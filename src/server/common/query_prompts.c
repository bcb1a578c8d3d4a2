/* Reads the prompts of the routes that continue a text. Each is text, token ids, or a mix of both. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "server/common/query.h"

enum { MAX_MIXED_TEXT_BYTES = 4 << 20 };

/* A request for more choices than the queue holds gets a 400. A 429 would invite retries that can never succeed. */
bool query_make_prompts(query *q, size_t count, const service *s, refusal *r) {
    if (count * q->n > s->info->max_waiting + s->info->max_running)
        refuse_field(r, q->n > 1 ? "n" : "prompt",
                     "asks for %zu choices; the limit is %u (--parallel plus --max-queue)", count * q->n,
                     s->info->max_waiting + s->info->max_running);
    if (r->status) return false;
    q->prompts = mem_zalloc(count, sizeof *q->prompts);
    if (q->prompts) q->prompt_count = count;
    return refuse_unless_allocated(r, q->prompts);
}

static void append_tokens(query_prompt *prompt, size_t *capacity, const pl_token *tokens, size_t count, refusal *r) {
    size_t total = prompt->token_count + count;
    if (!count || !refuse_unless_allocated(r, mem_reserve(&prompt->tokens, capacity, total, sizeof *tokens))) return;
    memcpy(prompt->tokens + prompt->token_count, tokens, count * sizeof *tokens);
    prompt->token_count = total;
}

static bool starts_with_bos(pl_string text, const service *s) {
    pl_string bos;
    bos.data = pl_token_bytes(s->engine, s->info->bos_token, &bos.length);
    return bos.length && text_starts_with(text, bos);
}

static void append_text(query_prompt *prompt, size_t *capacity, pl_string text, const service *s, refusal *r) {
    bool opened = prompt->token_count || starts_with_bos(text, s);
    unsigned flags = PL_TOKENIZE_PARSE_SPECIAL | (opened ? 0 : PL_TOKENIZE_ADD_SPECIAL);
    pl_token *tokens = NULL;
    size_t count;
    pl_error error;
    if (refuse_unless_ok(r, pl_tokenize(s->engine, text.data, text.length, flags, &tokens, &count, &error), &error))
        append_tokens(prompt, capacity, tokens, count, r);
    pl_free(tokens);
}

void query_prompt_add_tokens(query_prompt *prompt, const json_t *array, const char *field, const service *s,
                             refusal *r) {
    size_t capacity = prompt->token_count, text_bytes = 0;
    for (size_t i = 0; i < json_array_size(array) && !r->status; i++) {
        const json_t *item = json_array_get(array, i);
        int64_t id;
        text_bytes += json_string_length(item);
        if (text_bytes > MAX_MIXED_TEXT_BYTES)
            refuse_field(r, field, "mixes ids with more than the limit of %d MiB of text", MAX_MIXED_TEXT_BYTES >> 20);
        else if (json_is_string(item))
            append_text(prompt, &capacity, fields_text(item), s, r);
        else if (fields_is_integer(item, 0, (int64_t)s->info->vocab_size - 1, &id))
            append_tokens(prompt, &capacity, &(pl_token){(pl_token)id}, 1, r);
        else
            refuse_field(r, field, "must hold token ids from 0 to %u; item %zu is not one", s->info->vocab_size - 1, i);
    }
}

static bool holds_number(const json_t *array) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_number(json_array_get(array, i))) return true;
    return false;
}

void query_read_prompts(query *q, const fields *f, const service *s) {
    refusal *r = f->refusal;
    json_t *value = fields_need(f, "prompt", FIELD_STRING | FIELD_ARRAY);
    bool is_list = json_array_size(value) && !holds_number(value);
    if (!query_make_prompts(q, is_list ? json_array_size(value) : 1, s, r)) return;
    for (size_t i = 0; i < q->prompt_count && !r->status; i++) {
        json_t *item = is_list ? json_array_get(value, i) : value;
        if (json_is_string(item))
            q->prompts[i].text = query_keep_text(q, item, r);
        else if (json_array_size(item))
            query_prompt_add_tokens(&q->prompts[i], item, "prompt", s, r);
        else
            refuse_field(r, "prompt", "must be text, a non-empty array of token ids, or a list of those");
    }
}

void query_prompt_decode(query_prompt *prompt, const service *s, refusal *r) {
    if (prompt->text.data) return;
    size_t length;
    pl_error error;
    pl_status status = pl_detokenize(s->engine, prompt->tokens, prompt->token_count, &prompt->decoded, &length, &error);
    if (refuse_unless_ok(r, status, &error)) prompt->text = (pl_string){prompt->decoded, length};
}

void query_prompt_free(query_prompt *prompt) {
    buf_free(&prompt->chat);
    mem_free(prompt->tokens);
    pl_free(prompt->decoded);
}
