/* The input is a JSON schema or, if it is not JSON, a GBNF grammar or a string's pattern. A random reply to it must
 * never be stuck, and one to a schema must be JSON if it ends. */
#include <string.h>

#include "grammar/gbnf.h"
#include "grammar/matcher.h"
#include "support.h"

FUZZ_JSON_INPUTS

enum { LONGEST_WALK = 48 };

static tokenizer *words;
static pl_token end_token;

static pl_token choose(const uint32_t *mask, uint64_t *random) {
    uint32_t size = tokenizer_size(words);
    static const char endings[] = "\"]},";
    size_t first = fuzz_random_below(random, 3) ? fuzz_random_below(random, size)
                                                : (size_t)endings[fuzz_random_below(random, strlen(endings))];
    for (uint32_t i = 0; i < size; i++) {
        uint32_t token = (first + i) % size;
        if (!mask || mask[token / 32] >> token % 32 & 1) return (pl_token)token;
    }
    return TOKEN_NONE;
}

static void walk(grammar *g, bool is_json, uint64_t random) {
    matcher *m;
    matcher_cursor at;
    pl_error error = {0};
    if (!fuzz_succeeded(matcher_create(g, &m, &at, &error), &error)) return;
    buf text = {0};
    while (!matcher_has_ended(&at) && at.token_count < LONGEST_WALK) {
        matcher_tidy(m, &at);
        const uint32_t *mask = NULL;
        pl_token token = matcher_forced(m, &at);
        if (token == TOKEN_NONE && !fuzz_succeeded(matcher_mask(m, &at, &mask, &error), &error)) break;
        if (token == TOKEN_NONE) token = choose(mask, &random);
        bool advanced = token != TOKEN_NONE && matcher_advance(m, &at, token);
        if (!fuzz_succeeded(matcher_check(m, &error), &error)) break;
        REQUIRE(advanced);
        pl_string bytes = tokenizer_token_bytes(words, token);
        if (token == end_token && is_json) REQUIRE(fuzz_is_json(&text));
        buf_append(&text, bytes.data, bytes.length);
    }
    buf_free(&text);
    matcher_destroy(m);
}

/* Of the schema, or else of the input as GBNF. */
static bool compile_and_walk(grammar_vocab *vocab, const grammar_schema *schema, pl_string input) {
    grammar_builder *b = grammar_builder_create(vocab);
    grammar *g = NULL;
    pl_error error = {0};
    grammar_part root = schema ? grammar_json(b, schema) : grammar_gbnf(b, input);
    bool compiled = fuzz_succeeded(grammar_compile(b, root, &g, &error), &error);
    grammar_builder_destroy(b);
    if (compiled) walk(g, schema != NULL, input.length);
    grammar_release(g);
    return compiled;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static grammar_vocab *vocab;
    if (!vocab) {
        REQUIRE(tokenizer_open(FUZZ_MODEL, &words, NULL) == PL_OK);
        end_token = tokenizer_eos(words);
        REQUIRE(grammar_vocab_create(words, tokenizer_size(words), &end_token, 1, &vocab, NULL) == PL_OK);
    }
    json_t *schema = fuzz_parse(data, size);
    pl_string input = {(const char *)data, size};
    if (!schema && compile_and_walk(vocab, NULL, input)) return 0;
    if (!schema) schema = json_pack("{ss ss%}", "type", "string", "pattern", (const char *)data, size);
    if (schema && !compile_and_walk(vocab, &(grammar_schema){.schema = schema, .path = "schema"}, input))
        compile_and_walk(vocab, &(grammar_schema){.schema = schema, .path = "schema", .lenient = true}, input);
    json_decref(schema);
    return 0;
}
