/* grammar_probe TOKENIZER   answers a JSON array of requests on stdin with one line of JSON each
 *
 * A request is {"schema", "lenient", "python", "raw_quote", "terminator", "texts", "walks", "audit", "follow"}, and the
 * answer {"error"} or what follows. "gbnf" may stand in place of "schema".
 *   accepts      whether each of the texts is a whole reply
 *   walks        that many replies of random allowed tokens, or null for those that grew too long; with "audit", each
 *                mask is compared with trying every token
 *   steps        for the tokens of the text "follow": each token's bytes if it was forced, otherwise null
 *   compile_us, follow_us, slowest_step_us */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "grammar/gbnf.h"
#include "grammar/matcher.h"
#include "support/test.h"

enum { LONGEST_WALK = 400 };

static tokenizer *words;
static pl_token end_token;
static pl_error error;

static void require(bool holds, const char *problem) {
    if (holds) return;
    fprintf(stderr, "%s\n", problem);
    exit(1);
}

static bool allows(const uint32_t *mask, uint32_t token) {
    return !mask || mask[token / 32] >> token % 32 & 1;
}

/* Half of the time a single byte, since those are what end strings and lists. */
static pl_token random_token(matcher *m, const matcher_cursor *at, bool audit, uint64_t *seed) {
    const uint32_t *mask;
    require(matcher_mask(m, at, &mask, &error) == PL_OK, error.message);
    bool wants_short = test_random_below(seed, 2), wants_end = !test_random_below(seed, 4);
    uint64_t best = 0;
    pl_token chosen = TOKEN_NONE;
    for (uint32_t token = 0; token < tokenizer_size(words); token++) {
        matcher_cursor trial = *at;
        require(!audit || matcher_advance(m, &trial, (pl_token)token) == allows(mask, token), "a mask is wrong");
        if (!allows(mask, token)) continue;
        pl_string bytes = tokenizer_token_bytes(words, (pl_token)token);
        bool is_short = bytes.length == 1, closes = is_short && (*bytes.data == '"' || (*bytes.data | 0x20) == '}');
        uint64_t score = test_random(seed) >> 2 | (uint64_t)(wants_short && is_short) << 62;
        score |= (uint64_t)(wants_end && (closes || (pl_token)token == end_token)) << 63;
        if (score >= best) chosen = (pl_token)token;
        best = MAX(best, score);
    }
    return chosen;
}

static json_t *walk(matcher *m, matcher_cursor at, bool audit, uint64_t *seed) {
    buf text = {0};
    pl_token token = TOKEN_NONE;
    while (token != end_token && at.token_count < LONGEST_WALK) {
        matcher_tidy(m, &at);
        token = matcher_forced(m, &at);
        if (token == TOKEN_NONE) token = random_token(m, &at, audit, seed);
        require(matcher_advance(m, &at, token), "an allowed token was refused");
        pl_string bytes = tokenizer_token_bytes(words, token);
        if (token != end_token) buf_append(&text, bytes.data, bytes.length);
    }
    require(token != end_token || utf8_is_valid(buf_text(&text), text.length), "a reply is not UTF-8");
    json_t *reply = token == end_token ? json_stringn(buf_text(&text), text.length) : json_null();
    buf_free(&text);
    return reply;
}

static void follow(matcher *m, matcher_cursor at, const json_t *text, json_t *answer) {
    pl_token *tokens;
    size_t count;
    encode_options plain = {0};
    require(
        !tokenizer_encode(words, json_string_value(text), json_string_length(text), &plain, &tokens, &count, &error),
        error.message);
    json_t *steps = json_array();
    int64_t total_ns = 0, slowest_ns = 0;
    for (size_t i = 0; i <= count; i++) {
        int64_t began_ns = clock_now_ns();
        matcher_tidy(m, &at);
        pl_token forced = matcher_forced(m, &at);
        require(forced != TOKEN_NONE || matcher_mask(m, &at, &(const uint32_t *){0}, &error) == PL_OK, error.message);
        require(matcher_advance(m, &at, i < count ? tokens[i] : end_token), "the text's own tokens were refused");
        int64_t ns = clock_now_ns() - began_ns;
        total_ns += ns;
        slowest_ns = MAX(slowest_ns, ns);
        json_array_append_new(steps, forced == TOKEN_NONE ? json_null()
                                                          : json_string(tokenizer_token_bytes(words, forced).data));
    }
    json_object_set_new(answer, "steps", steps);
    json_object_set_new(answer, "follow_us", json_integer(total_ns / 1000));
    json_object_set_new(answer, "slowest_step_us", json_integer(slowest_ns / 1000));
    mem_free(tokens);
}

static void use(grammar *g, const json_t *request, json_t *answer, uint64_t seed) {
    size_t index;
    json_t *text, *accepts = json_array(), *walks = json_array();
    json_array_foreach(json_object_get(request, "texts"), index, text) {
        json_array_append_new(accepts,
                              json_boolean(grammar_accepts(g, json_string_value(text), json_string_length(text))));
    }
    json_int_t walk_count = json_integer_value(json_object_get(request, "walks"));
    text = json_object_get(request, "follow");
    for (json_int_t i = 0; i < walk_count + !!text; i++) {
        matcher *m;
        matcher_cursor start;
        require(matcher_create(g, &m, &start, &error) == PL_OK, error.message);
        if (i < walk_count)
            json_array_append_new(walks, walk(m, start, json_is_true(json_object_get(request, "audit")), &seed));
        else
            follow(m, start, text, answer);
        matcher_destroy(m);
    }
    json_object_set_new(answer, "accepts", accepts);
    json_object_set_new(answer, "walks", walks);
}

static json_t *answer_to(grammar_vocab *vocab, const json_t *request, uint64_t seed) {
    int64_t began_us = clock_now_us();
    grammar_builder *b = grammar_builder_create(vocab);
    grammar_schema schema = {.schema = json_object_get(request, "schema"),
                             .path = "schema",
                             .lenient = json_is_true(json_object_get(request, "lenient")),
                             .python = json_is_true(json_object_get(request, "python")),
                             .raw_quote = json_string_value(json_object_get(request, "raw_quote"))};
    const char *terminator = json_string_value(json_object_get(request, "terminator"));
    grammar *g = NULL;
    const json_t *gbnf = json_object_get(request, "gbnf");
    grammar_part root = gbnf         ? grammar_gbnf(b, json_read_string(gbnf))
                        : terminator ? grammar_bare_value(b, &schema, terminator)
                                     : grammar_json(b, &schema);
    grammar_compile(b, root, &g, &error);
    grammar_builder_destroy(b);
    json_t *answer = json_pack("{sI}", "compile_us", (json_int_t)(clock_now_us() - began_us));
    if (g)
        use(g, request, answer, seed);
    else
        json_object_set_new(answer, "error", json_string(error.message));
    grammar_release(g);
    return answer;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    buf text = {0};
    json_t *requests;
    grammar_vocab *vocab;
    require(tokenizer_open(argv[1], &words, &error) == PL_OK, error.message);
    end_token = tokenizer_eos(words);
    require(!grammar_vocab_create(words, tokenizer_size(words), &end_token, 1, &vocab, &error), error.message);
    require(!file_read_fd(STDIN_FILENO, "stdin", (size_t)1 << 30, &text, &error), error.message);
    require(!json_read_exact(text.data, text.length, JSON_DEFAULT_MAX_DEPTH, &requests, &error), error.message);
    for (size_t i = 0; i < json_array_size(requests); i++) {
        json_t *answer = answer_to(vocab, json_array_get(requests, i), i);
        buf_truncate(&text, 0);
        json_write_value(&text, answer);
        puts(buf_text(&text));
        json_decref(answer);
    }
    json_decref(requests);
    buf_free(&text);
    grammar_vocab_destroy(vocab);
    tokenizer_destroy(words);
    return 0;
}
