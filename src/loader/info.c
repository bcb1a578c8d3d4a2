/* What the readers of a folder and of a GGUF file share as they fill a model_info. */
#include "loader/info.h"

#include <inttypes.h>
#include <string.h>

#include "base/mem.h"
#include "base/printable.h"
#include "base/text_file.h"
#include "tokenizer/turn_tokens.h"

pl_status info_start(const info_reader *r) {
    pl_token bos = tokenizer_bos(r->tokenizer);
    *r->info = (model_info){
        .bos_token = bos >= 0 && (uint32_t)bos < r->vocab_size ? bos : TOKEN_NONE,
        .eos_token = TOKEN_NONE,
        .sampling = PL_REQUEST_OPTIONS_INIT,
    };
    return info_add_end_token(r, tokenizer_eos(r->tokenizer));
}

void info_free(model_info *info) {
    mem_free(info->lora.path);
    mem_free(info->name);
    mem_free(info->chat_template);
    mem_free(info->tool_chat_template);
    mem_free(info->suppressed_tokens);
    *info = (model_info){0};
}

pl_status info_add_end_token(const info_reader *r, int64_t id) {
    model_info *info = r->info;
    if (id < 0 || id == UINT32_MAX) return PL_OK; /* ways to write "none" */
    if (id >= r->vocab_size) {
        notice_send(r->notices, "the end token %" PRId64 " is outside the model's vocabulary, so it cannot occur", id);
        return PL_OK;
    }
    /* Converters name any <|end|> as the end of a turn. Harmony's would cut a reply off after its reasoning. */
    if (info->end_token_count && id == turn_tokens_message_end(r->tokenizer)) return PL_OK;
    for (uint32_t i = 0; i < info->end_token_count; i++)
        if (info->end_tokens[i] == id) return PL_OK;
    if (info->end_token_count == SOURCE_MAX_END_TOKENS)
        return error_set(r->error, PL_ERR_UNSUPPORTED, "more than %d end tokens", SOURCE_MAX_END_TOKENS);
    info->end_tokens[info->end_token_count++] = (pl_token)id;
    info->eos_token = info->end_tokens[0];
    return PL_OK;
}

pl_status info_add_known_end_tokens(const info_reader *r) {
    pl_token known[MAX_KNOWN_END_TOKENS];
    r->info->named_end_token_count = r->info->end_token_count;
    for (size_t i = 0, count = turn_tokens_list_ends(r->tokenizer, known); i < count; i++)
        TRY(info_add_end_token(r, known[i]));
    return PL_OK;
}

pl_status info_suppress_token(const info_reader *r, int64_t id) {
    model_info *info = r->info;
    if (id < 0 || id >= r->vocab_size) return PL_OK; /* it cannot occur anyway */
    if (info->suppressed_count == r->vocab_size)
        return error_set(r->error, PL_ERR_FORMAT, "suppress_tokens has more entries than the model has tokens");
    if (!mem_reserve(&info->suppressed_tokens, &info->suppressed_capacity, info->suppressed_count + 1,
                     sizeof *info->suppressed_tokens))
        return error_no_memory(r->error);
    info->suppressed_tokens[info->suppressed_count++] = (pl_token)id;
    return PL_OK;
}

pl_status info_set_name(const info_reader *r, pl_string name) {
    char line[201];
    printable_line(line, sizeof line, name.data, name.length);
    r->info->name = mem_strdup(line);
    return r->info->name ? PL_OK : error_no_memory(r->error);
}

pl_status info_set_template(const info_reader *r, char **field, pl_string text) {
    text = text_file_without_mark(text);
    if (!text.length) return PL_OK;
    TRY(text_file_check("the chat template", text, PL_ERR_FORMAT, r->error));
    mem_free(*field);
    *field = mem_strndup(text.data, text.length);
    return *field ? PL_OK : error_no_memory(r->error);
}

pl_status info_set_sampling(const info_reader *r, const option_spec *option, double value) {
    if (option == REQUEST_OPTION(top_k) && (value < 1 || value >= r->vocab_size)) value = option->off;
    if (value != PL_MODEL_DEFAULT && option_check(option, value, NULL) != PL_OK)
        return error_set(r->error, PL_ERR_FORMAT, "the default %s is out of range: %g", option->name, value);
    option_set(option, &r->info->sampling, value);
    return PL_OK;
}
