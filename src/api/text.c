/* The tokenizer, in public. */
#include "api/prompt.h"

pl_status pl_tokenize(const pl_engine *engine, const char *text, size_t length, unsigned flags, pl_token **tokens,
                      size_t *count, pl_error *error) {
    if (flags & ~(unsigned)(PL_TOKENIZE_ADD_SPECIAL | PL_TOKENIZE_PARSE_SPECIAL))
        return error_set(error, PL_ERR_INVALID, "flags holds an unknown bit: %#x", flags);
    return tokenizer_encode(engine->tokenizer, text, length, &(encode_options){.flags = flags}, tokens, count, error);
}

pl_status pl_detokenize(const pl_engine *engine, const pl_token *tokens, size_t count, char **text, size_t *length,
                        pl_error *error) {
    TRY(prompt_check_ids(engine, "tokens", tokens, count, error));
    buf out = {0};
    tokenizer_decode(engine->tokenizer, tokens, count, DECODE_SHOW_CONTROL | DECODE_TEXT_START, &out);
    if (length) *length = out.length;
    *text = buf_take(&out);
    return *text ? PL_OK : error_no_memory(error);
}

const char *pl_token_bytes(const pl_engine *engine, pl_token token, size_t *length) {
    bool known = (uint32_t)token < engine->info.vocab_size;
    pl_string bytes = known ? tokenizer_token_bytes(engine->tokenizer, token) : (pl_string){0};
    if (length) *length = bytes.length;
    return bytes.data;
}
