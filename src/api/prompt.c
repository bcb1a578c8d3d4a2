#include "api/prompt.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

/* A prompt this far past the context is still counted, so that the refusal says by how much to shorten it. */
enum { COUNTED_EXCESS = 1 << 16 };

/* ---- Chats ---- */

static pl_status render(const pl_engine *engine, pl_string chat, chat_prompt *out, pl_error *error) {
    json_t *parsed;
    pl_status status = json_read_exact(chat.data, chat.length, engine->max_json_depth, &parsed, error);
    if (status != PL_OK) {
        error_prefix(error, "chat");
        return status;
    }
    bool has_tools = json_array_size(json_read_member(parsed, "tools")) > 0;
    const template_slot *slot = templates_choose(&engine->templates, has_tools);
    status = slot->compiled ? chat_prompt_render(slot->compiled, parsed, time(NULL), out, error)
                            : error_set(error, PL_ERR_UNSUPPORTED, "%s", slot->problem.message);
    json_decref(parsed);
    return status;
}

pl_status pl_chat_render(const pl_engine *engine, const char *chat, size_t chat_length, char **text, size_t *length,
                         pl_error *error) {
    chat_prompt rendered;
    TRY(render(engine, (pl_string){chat, chat_length}, &rendered, error));
    *text = rendered.text;
    if (length) *length = rendered.length;
    rendered.text = NULL;
    chat_prompt_free(&rendered);
    return PL_OK;
}

/* ---- Tokens ---- */

static pl_status too_long(const pl_engine *engine, const char *qualifier, size_t count, pl_error *error) {
    return error_set(error, PL_ERR_CONTEXT_LENGTH,
                     "the prompt has %s%zu tokens, but the context holds %u, prompt and output together", qualifier,
                     count, engine->info.context_size);
}

static pl_status encode(const pl_engine *engine, pl_string text, encode_options *how, prompt *out, pl_error *error) {
    how->max_tokens = (size_t)engine->info.context_size + COUNTED_EXCESS;
    pl_status status =
        tokenizer_encode(engine->tokenizer, text.data, text.length, how, &out->owned, &out->count, error);
    out->tokens = out->owned;
    return status == PL_ERR_CONTEXT_LENGTH ? too_long(engine, "at least ", out->count, error) : status;
}

/* A rendered chat may begin with BOS already. */
pl_status prompt_from_text(const pl_engine *engine, pl_string text, prompt *out, pl_error *error) {
    pl_string bos = tokenizer_token_bytes(engine->tokenizer, engine->info.bos_token);
    bool opened = bos.length && text_starts_with(text, bos);
    encode_options how = {.flags = PL_TOKENIZE_PARSE_SPECIAL | (opened ? 0 : PL_TOKENIZE_ADD_SPECIAL)};
    return encode(engine, text, &how, out, error);
}

static encode_options chat_encoding(const pl_engine *engine, const chat_prompt *rendered) {
    return (encode_options){
        .flags = PL_TOKENIZE_PARSE_SPECIAL,
        .user_ranges = rendered->user_ranges,
        .user_range_count = engine->trust_special_text ? 0 : rendered->user_range_count,
    };
}

pl_status prompt_from_chat(const pl_engine *engine, pl_string chat, prompt *out, pl_error *error) {
    chat_prompt rendered;
    TRY(render(engine, chat, &rendered, error));
    out->form = (reply_form){true, rendered.shape, rendered.pictures_left_out};
    tool_offer_retain(&out->form.shape.tools);
    out->begun = rendered.begun;
    rendered.begun = (buf){0};
    encode_options how = chat_encoding(engine, &rendered);
    pl_status status = encode(engine, (pl_string){rendered.text, rendered.length}, &how, out, error);
    chat_prompt_free(&rendered);
    return status;
}

pl_status pl_chat_tokenize(const pl_engine *engine, const char *chat, size_t chat_length, pl_token **tokens,
                           size_t *count, pl_error *error) {
    chat_prompt rendered;
    TRY(render(engine, (pl_string){chat, chat_length}, &rendered, error));
    encode_options how = chat_encoding(engine, &rendered);
    pl_status status = tokenizer_encode(engine->tokenizer, rendered.text, rendered.length, &how, tokens, count, error);
    chat_prompt_free(&rendered);
    return status;
}

void prompt_free(prompt *p) {
    mem_free(p->owned);
    tool_offer_release(&p->form.shape.tools);
    buf_free(&p->begun);
}

pl_status prompt_check_ids(const pl_engine *engine, const char *name, const pl_token *tokens, size_t count,
                           pl_error *error) {
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)tokens[i] >= engine->info.vocab_size)
            return error_set(error, PL_ERR_INVALID, "%s holds token %d, but the model's ids run from 0 to %u", name,
                             tokens[i], engine->info.vocab_size - 1);
    return PL_OK;
}

pl_status prompt_check(const pl_engine *engine, const prompt *p, bool generates, pl_error *error) {
    if (!p->count) return error_set(error, PL_ERR_INVALID, "the prompt is empty");
    if (p->count > engine->info.context_size - generates) return too_long(engine, "", p->count, error);
    return prompt_check_ids(engine, "the prompt", p->tokens, p->count, error);
}
