/* The input is an object with a member for each of a tokenizer's files, and a "text" to encode. */
#include "base/utf8.h"
#include "support.h"
#include "tokenizer/tokenizer.h"

FUZZ_JSON_INPUTS

static void encode_and_decode(const tokenizer *t, const char *text, size_t length, unsigned flags) {
    pl_token *tokens;
    size_t count;
    pl_error error = {0};
    encode_options options = {.flags = flags};
    if (!fuzz_succeeded(tokenizer_encode(t, text, length, &options, &tokens, &count, &error), &error)) return;
    for (size_t i = 0; i < count; i++) REQUIRE((uint32_t)tokens[i] < tokenizer_size(t));
    buf decoded = {0};
    tokenizer_decode(t, tokens, count, DECODE_SHOW_CONTROL | DECODE_TEXT_START, &decoded);
    REQUIRE(utf8_is_valid(buf_text(&decoded), decoded.length));
    buf_free(&decoded);
    mem_free(tokens);

    /* The estimate that refuses long texts early must never refuse one that fits. */
    options.max_tokens = count;
    REQUIRE(tokenizer_encode(t, text, length, &options, &tokens, &count, &error) == PL_OK);
    REQUIRE(count == options.max_tokens);
    mem_free(tokens);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    json_t *files = fuzz_parse(data, size);
    if (!files) return 0;
    fuzz_write_member(files, "tokenizer.json");
    fuzz_write_member(files, "tokenizer_config.json");
    fuzz_write_member(files, "special_tokens_map.json");
    const json_t *text = json_object_get(files, "text");
    tokenizer *t;
    pl_error error = {0};
    if (json_is_string(text) && fuzz_succeeded(tokenizer_from_folder(".", &t, &error), &error)) {
        encode_and_decode(t, json_string_value(text), json_string_length(text), 0);
        encode_and_decode(t, json_string_value(text), json_string_length(text),
                          PL_TOKENIZE_ADD_SPECIAL | PL_TOKENIZE_PARSE_SPECIAL);
        tokenizer_destroy(t);
    }
    json_decref(files);
    return 0;
}
