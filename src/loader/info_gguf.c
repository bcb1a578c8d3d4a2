/* Reads a model's name, templates, end tokens and sampling defaults from a GGUF file's keys, and writes them. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "loader/info.h"
#include "loader/unread_sampling.h"
#include "tokenizer/turn_tokens.h"

#define TEMPLATE_KEY "tokenizer.chat_template"
#define TOOL_TEMPLATE_KEY TEMPLATE_KEY ".tool_use"
#define END_TOKENS_KEY "paceline.end_token_ids" /* GGUF's own keys hold three at most */
#define SUPPRESSED_KEY "tokenizer.ggml.suppress_tokens"

static const char *const end_token_keys[] = {
    "tokenizer.ggml.eos_token_id",
    "tokenizer.ggml.eot_token_id",
    "tokenizer.ggml.eom_token_id",
};

static const char *const infill_end_keys[] = {
    "tokenizer.ggml.fim_pad_token_id",
    "tokenizer.ggml.fim_rep_token_id",
    "tokenizer.ggml.fim_sep_token_id",
};

static pl_status in_file(const info_reader *r, const gguf_file *gguf, pl_status status) {
    if (status != PL_OK) error_prefix(r->error, "%s", gguf_path(gguf));
    return status;
}

static pl_status read_end_keys(const info_reader *r, const gguf_file *gguf, const char *const *keys, size_t count) {
    for (size_t i = 0; i < count; i++) {
        int64_t id = TOKEN_NONE;
        TRY(gguf_get_int(gguf, keys[i], &id, r->error));
        TRY(in_file(r, gguf, info_add_end_token(r, id)));
    }
    return PL_OK;
}

static pl_status read_ids(const info_reader *r, const gguf_file *gguf, const char *key, token_taker take) {
    const gguf_value *list = gguf_find(gguf, key);
    TRY(gguf_get_array(gguf, key, list && list->type == GGUF_U32 ? GGUF_U32 : GGUF_I32, &list, r->error));
    for (size_t i = 0; list && i < list->count; i++) TRY(in_file(r, gguf, take(r, gguf_int_at(list, i))));
    return PL_OK;
}

static pl_status read_end_tokens(const info_reader *r, const gguf_file *gguf) {
    TRY(read_ids(r, gguf, END_TOKENS_KEY, info_add_end_token));
    TRY(read_end_keys(r, gguf, end_token_keys, COUNT_OF(end_token_keys)));
    TRY(read_ids(r, gguf, "tokenizer.ggml.eos_token_ids", info_add_end_token)); /* Ollama's */
    /* A folder says whether the end of a document ends a reply. Other writers' files have lost that, so there it does.
     */
    pl_token document_ends[MAX_KNOWN_END_TOKENS];
    size_t count = gguf_find(gguf, END_TOKENS_KEY) ? 0 : turn_tokens_list_document_ends(r->tokenizer, document_ends);
    for (size_t i = 0; i < count; i++) TRY(info_add_end_token(r, document_ends[i]));
    TRY(read_end_keys(r, gguf, infill_end_keys, COUNT_OF(infill_end_keys)));
    return info_add_known_end_tokens(r);
}

static pl_status read_sampling(const info_reader *r, const gguf_file *gguf) {
    FOR_EACH_REQUEST_OPTION(option) {
        if (!option->gguf_key || !gguf_find(gguf, option->gguf_key)) continue;
        float real = 0;
        int64_t whole = 0;
        bool is_real = option_is_real(option);
        TRY(is_real ? gguf_get_float(gguf, option->gguf_key, &real, r->error)
                    : gguf_get_int(gguf, option->gguf_key, &whole, r->error));
        TRY(in_file(r, gguf, info_set_sampling(r, option, is_real ? real : (double)whole)));
    }
    note_unread_sampling_keys(r, gguf);
    return PL_OK;
}

static pl_status read_template(const info_reader *r, const gguf_file *gguf, const char *key, char **field) {
    pl_string text = {0};
    TRY(gguf_get_string(gguf, key, &text, r->error));
    return in_file(r, gguf, info_set_template(r, field, text));
}

pl_status info_from_gguf(const info_reader *r, const gguf_file *gguf) {
    const char *path = gguf_path(gguf), *slash = strrchr(path, '/'), *file_name = slash ? slash + 1 : path;
    pl_string name = {0};
    TRY(gguf_get_string(gguf, "general.name", &name, r->error));
    TRY(info_set_name(r, name.length ? name : text_from(file_name)));
    TRY(read_template(r, gguf, TEMPLATE_KEY, &r->info->chat_template));
    TRY(read_template(r, gguf, TOOL_TEMPLATE_KEY, &r->info->tool_chat_template));
    TRY(read_end_tokens(r, gguf));
    TRY(read_ids(r, gguf, SUPPRESSED_KEY, info_suppress_token));
    return read_sampling(r, gguf);
}

void info_to_gguf(const model_info *info, gguf_writer *writer) {
    gguf_put_text(writer, "general.name", info->name);
    gguf_put_text(writer, TEMPLATE_KEY, info->chat_template);
    gguf_put_text(writer, TOOL_TEMPLATE_KEY, info->tool_chat_template);
    if (info->tool_chat_template)
        gguf_put_strings(writer, "tokenizer.chat_templates", &(pl_string){"tool_use", strlen("tool_use")}, 1);

    gguf_put_array(writer, END_TOKENS_KEY, GGUF_I32, info->end_tokens, info->named_end_token_count);
    for (size_t i = 0; i < MIN(info->named_end_token_count, COUNT_OF(end_token_keys)); i++)
        gguf_put_u32(writer, end_token_keys[i], (uint32_t)info->end_tokens[i]);
    if (info->suppressed_count)
        gguf_put_array(writer, SUPPRESSED_KEY, GGUF_I32, info->suppressed_tokens, info->suppressed_count);

    FOR_EACH_REQUEST_OPTION(option) {
        double value = option_get(option, &info->sampling);
        if (!option->gguf_key || value == PL_MODEL_DEFAULT) continue;
        if (option_is_real(option))
            gguf_put_float(writer, option->gguf_key, (float)value);
        else
            gguf_put_i32(writer, option->gguf_key, (int32_t)value);
    }
}
