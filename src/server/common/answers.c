#include "server/common/answers.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/utf8.h"
#include "server/common/dialects.h"

static void write_piece(buf *out, const pl_engine *engine, pl_token token) {
    pl_string piece = dialect_token_text(engine, token);
    buf_printf(out, "{\"id\":%d,\"piece\":", token);
    if (utf8_is_valid(piece.data, piece.length))
        json_write_string(out, piece.data, piece.length);
    else
        dialect_write_bytes(out, piece);
    buf_putc(out, '}');
}

void answer_tokenize(const fields *f, const service *s, buf *out) {
    pl_string text = fields_text(fields_need(f, "content", FIELD_STRING));
    unsigned flags =
        (fields_bool(f, "add_special", fields_bool(f, "add_special_tokens", false)) ? PL_TOKENIZE_ADD_SPECIAL : 0) |
        (fields_bool(f, "parse_special", true) ? PL_TOKENIZE_PARSE_SPECIAL : 0);
    bool with_pieces = fields_bool(f, "with_pieces", false);
    if (f->refusal->status) return;

    pl_token *tokens;
    size_t count;
    pl_error error;
    pl_status status = pl_tokenize(s->engine, text.data, text.length, flags, &tokens, &count, &error);
    if (!refuse_unless_ok(f->refusal, status, &error)) return;
    if (with_pieces && count > s->max_json_values)
        refuse_field(f->refusal, "with_pieces", "would list %zu tokens; the limit is %zu (--max-json-values)", count,
                     s->max_json_values);
    buf_puts(out, "{\"tokens\":[");
    for (size_t i = 0; i < count && !f->refusal->status; i++) {
        if (i) buf_putc(out, ',');
        if (with_pieces)
            write_piece(out, s->engine, tokens[i]);
        else
            buf_printf(out, "%d", tokens[i]);
    }
    buf_puts(out, "]}");
    pl_free(tokens);
}

static void write_only_member(buf *out, const char *key, pl_string text) {
    size_t start = out->length;
    dialect_text_member(out, key, text);
    dialect_enclose(out, start);
}

void answer_detokenize(const fields *f, const service *s, buf *out) {
    const json_t *tokens = fields_need(f, "tokens", FIELD_ARRAY);
    for (size_t i = 0; i < json_array_size(tokens); i++)
        if (json_is_string(json_array_get(tokens, i))) refuse_field(f->refusal, "tokens", "must hold ids, not text");
    query_prompt prompt = {0};
    query_prompt_add_tokens(&prompt, tokens, "tokens", s, f->refusal);
    if (!f->refusal->status) query_prompt_decode(&prompt, s, f->refusal);
    write_only_member(out, "content", prompt.text);
    query_prompt_free(&prompt);
}

void answer_apply_template(const fields *f, const service *s, buf *out) {
    query q = {.options = s->config->sampling, .n = 1};
    chat_read_prompt(&q, f, s);
    if (!f->refusal->status) {
        pl_string chat = dialect_text_of(&q.prompts[0].chat);
        char *text = NULL;
        size_t length;
        pl_error error;
        pl_status status = pl_chat_render(s->engine, chat.data, chat.length, &text, &length, &error);
        if (refuse_unless_ok(f->refusal, status, &error)) write_only_member(out, "prompt", (pl_string){text, length});
        pl_free(text);
    }
    query_free(&q);
}

void answer_count_tokens(const fields *f, const service *s, buf *out) {
    query q = {.options = s->config->sampling, .n = 1};
    messages_read_prompt(&q, f, s);
    if (!f->refusal->status) {
        pl_string chat = dialect_text_of(&q.prompts[0].chat);
        pl_token *tokens = NULL;
        size_t count;
        pl_error error;
        pl_status status = pl_chat_tokenize(s->engine, chat.data, chat.length, &tokens, &count, &error);
        if (refuse_unless_ok(f->refusal, status, &error)) buf_printf(out, "{\"input_tokens\":%zu}", count);
        pl_free(tokens);
    }
    query_free(&q);
}

void answer_model(const service *s, buf *out) {
    const pl_engine_info *info = s->info;
    buf_printf(out, "{\"object\":\"model\",\"owned_by\":\"paceline\",\"created\":%" PRId64, s->created);
    dialect_name_member(out, "id", s->config->model_name);
    buf_printf(out,
               ",\"max_model_len\":%u,\"meta\":{\"n_vocab\":%u,\"n_ctx\":%u,\"n_ctx_train\":%u,\"n_params\":%" PRIu64
               ",\"size\":%" PRIu64 "}}",
               info->context_size, info->vocab_size, info->context_size, info->trained_context, info->parameters,
               info->weight_bytes);
}

void answer_models(const service *s, buf *out) {
    buf_puts(out, "{\"object\":\"list\",\"data\":[");
    answer_model(s, out);
    buf_puts(out, "]}");
}

void answer_props(const service *s, buf *out) {
    const pl_engine_info *info = s->info;
    buf_printf(out, "{\"default_generation_settings\":{\"n_ctx\":%u,\"params\":", info->context_size);
    dialect_write_settings(out, &s->config->sampling, s->config->fixed_seed ? (int64_t)s->config->sampling.seed : -1,
                           info);
    buf_putc(out, '}');
    buf_printf(out, ",\"total_slots\":%u,\"modalities\":{\"vision\":false,\"audio\":false}", info->max_running);
    dialect_name_member(out, "model_alias", s->config->model_name);
    dialect_name_member(out, "model_path", s->config->model_path);
    dialect_name_member(out, "chat_template", info->chat_template ? info->chat_template : "");
    if (info->tool_format) dialect_name_member(out, "tool_format", info->tool_format);
    dialect_text_member(out, "bos_token", dialect_token_text(s->engine, info->bos_token));
    dialect_text_member(out, "eos_token", dialect_token_text(s->engine, info->eos_token));
    dialect_name_member(out, "build_info", "paceline-" PACELINE_VERSION);

    buf_printf(out, ",\"engine\":{\"threads\":%u,\"kv_tokens\":%u,\"max_queue\":%u,\"ubatch_size\":%u", info->threads,
               info->kv_tokens, info->max_waiting, info->ubatch_size);
    dialect_name_member(out, "architecture", info->architecture);
    dialect_name_member(out, "weight_type", info->weight_type);
    dialect_name_member(out, "kv_type", info->kv_type);
    dialect_name_member(out, "cpu_isa", info->cpu_isa);
    dialect_name_member(out, "device", info->device);
    if (info->device_model) dialect_name_member(out, "device_model", info->device_model);
    buf_puts(out, "}}");
}
