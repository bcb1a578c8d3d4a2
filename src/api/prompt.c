/* Tokenizes a request's prompt, and refuses one that is too long for the engine. */
#include "api/prompt.h"

#include "api/text.h"
#include "base/mem.h"
#include "base/text.h"

/* A prompt this far past the context is still counted, so that the refusal says by how much to shorten it. */
enum { COUNTED_EXCESS = 1 << 16 };

static pl_status too_long(const pl_engine *engine, const char *qualifier, size_t count, pl_error *error) {
    return error_set(error, PL_ERR_CONTEXT_LENGTH,
                     "the prompt has %s%zu tokens, but the context holds %u, prompt and output together", qualifier,
                     count, engine->info.context_size);
}

static pl_status encode(const pl_engine *engine, pl_string text, encode_options *how, prompt *out, pl_error *error) {
    how->max_tokens = (size_t)engine->info.context_size + COUNTED_EXCESS;
    pl_status status =
        tokenizer_encode(engine->model->tokenizer, text.data, text.length, how, &out->owned, &out->count, error);
    out->tokens = out->owned;
    return status == PL_ERR_CONTEXT_LENGTH ? too_long(engine, "at least ", out->count, error) : status;
}

/* A rendered chat may begin with BOS already. */
pl_status prompt_from_text(const pl_engine *engine, pl_string text, prompt *out, pl_error *error) {
    pl_string bos = tokenizer_token_bytes(engine->model->tokenizer, engine->info.bos_token);
    bool opened = bos.length && text_starts_with(text, bos);
    encode_options how = {.flags = PL_TOKENIZE_PARSE_SPECIAL | (opened ? 0 : PL_TOKENIZE_ADD_SPECIAL)};
    return encode(engine, text, &how, out, error);
}

pl_status prompt_from_chat(const pl_engine *engine, pl_string chat, prompt *out, pl_error *error) {
    chat_prompt rendered;
    TRY(model_render_chat(engine->model, chat, &rendered, error));
    out->form = (reply_form){true, rendered.shape, rendered.pictures_left_out};
    tool_offer_retain(&out->form.shape.tools);
    out->begun = rendered.begun;
    rendered.begun = (buf){0};
    encode_options how = model_chat_encoding(engine->model, &rendered);
    pl_status status = encode(engine, (pl_string){rendered.text, rendered.length}, &how, out, error);
    chat_prompt_free(&rendered);
    return status;
}

void prompt_free(prompt *p) {
    mem_free(p->owned);
    tool_offer_release(&p->form.shape.tools);
    buf_free(&p->begun);
}

pl_status prompt_check(const pl_engine *engine, const prompt *p, bool generates, pl_error *error) {
    if (!p->count) return error_set(error, PL_ERR_INVALID, "the prompt is empty");
    if (p->count > engine->info.context_size - generates) return too_long(engine, "", p->count, error);
    return model_check_ids(engine->model, "the prompt", p->tokens, p->count, error);
}
