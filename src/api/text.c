/* The public functions that turn text and chats into tokens and back. They need a model, and no engine. */
#include "api/text.h"

#include <time.h>

#include "base/json.h"

/* ---- Tokens ---- */

pl_status model_check_ids(const pl_model *model, const char *name, const pl_token *tokens, size_t count,
                          pl_error *error) {
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)tokens[i] >= model->info.vocab_size)
            return error_set(error, PL_ERR_INVALID, "%s holds token %d, but the model's ids run from 0 to %u", name,
                             tokens[i], model->info.vocab_size - 1);
    return PL_OK;
}

pl_status pl_model_tokenize(const pl_model *model, const char *text, size_t length, unsigned flags, pl_token **tokens,
                            size_t *count, pl_error *error) {
    if (flags & ~(unsigned)(PL_TOKENIZE_ADD_SPECIAL | PL_TOKENIZE_PARSE_SPECIAL))
        return error_set(error, PL_ERR_INVALID, "flags holds an unknown bit: %#x", flags);
    return tokenizer_encode(model->tokenizer, text, length, &(encode_options){.flags = flags}, tokens, count, error);
}

pl_status pl_model_detokenize(const pl_model *model, const pl_token *tokens, size_t count, char **text, size_t *length,
                              pl_error *error) {
    TRY(model_check_ids(model, "tokens", tokens, count, error));
    buf out = {0};
    tokenizer_decode(model->tokenizer, tokens, count, DECODE_SHOW_CONTROL | DECODE_TEXT_START, &out);
    if (length) *length = out.length;
    *text = buf_take(&out);
    return *text ? PL_OK : error_no_memory(error);
}

const char *pl_model_token_bytes(const pl_model *model, pl_token token, size_t *length) {
    bool known = (uint32_t)token < model->info.vocab_size;
    pl_string bytes = known ? tokenizer_token_bytes(model->tokenizer, token) : (pl_string){0};
    if (length) *length = bytes.length;
    return bytes.data;
}

/* ---- Chats ---- */

pl_status model_render_chat(const pl_model *model, pl_string chat, chat_prompt *out, pl_error *error) {
    json_t *parsed;
    pl_status status = json_read_exact(chat.data, chat.length, model->max_json_depth, &parsed, error);
    if (status != PL_OK) {
        error_prefix(error, "chat");
        return status;
    }
    bool has_tools = json_array_size(json_read_member(parsed, "tools")) > 0;
    const template_slot *slot = templates_choose(&model->templates, has_tools);
    status = slot->compiled ? chat_prompt_render(slot->compiled, parsed, time(NULL), out, error)
                            : error_set(error, PL_ERR_UNSUPPORTED, "%s", slot->problem.message);
    json_decref(parsed);
    return status;
}

pl_status pl_model_chat_render(const pl_model *model, const char *chat, size_t chat_length, char **text, size_t *length,
                               pl_error *error) {
    chat_prompt rendered;
    TRY(model_render_chat(model, (pl_string){chat, chat_length}, &rendered, error));
    *text = rendered.text;
    if (length) *length = rendered.length;
    rendered.text = NULL;
    chat_prompt_free(&rendered);
    return PL_OK;
}

encode_options model_chat_encoding(const pl_model *model, const chat_prompt *rendered) {
    return (encode_options){
        .flags = PL_TOKENIZE_PARSE_SPECIAL,
        .user_ranges = rendered->user_ranges,
        .user_range_count = model->trust_special_text ? 0 : rendered->user_range_count,
    };
}

pl_status pl_model_chat_tokenize(const pl_model *model, const char *chat, size_t chat_length, pl_token **tokens,
                                 size_t *count, pl_error *error) {
    chat_prompt rendered;
    TRY(model_render_chat(model, (pl_string){chat, chat_length}, &rendered, error));
    encode_options how = model_chat_encoding(model, &rendered);
    pl_status status = tokenizer_encode(model->tokenizer, rendered.text, rendered.length, &how, tokens, count, error);
    chat_prompt_free(&rendered);
    return status;
}
