/* What the comparisons with reference tokenizers (e2e/test_tokenizer.py) do not reach. */
#include "support/test.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "format/gguf.h"
#include "tokenizer/tokenizer.h"

enum { UNK, BOS, EOS, MARK, A, B, AB, MARK_AB, BYTE_C3, BYTE_A9, BYTE_E2, THINK, SIZE };

/* Single quotes stand for double ones. */
static const char sentencepiece[] =
    "{'added_tokens': [{'id': 0, 'content': '<unk>', 'special': true}, {'id': 1, 'content': '<s>', 'special': true},"
    "  {'id': 2, 'content': '</s>', 'special': true, 'normalized': true, 'rstrip': true},"
    "  {'id': 11, 'content': '<think>', 'lstrip': true, 'single_word': true}],"
    " 'normalizer': {'type': 'NFC'},"
    " 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'Metaspace', 'replacement': '▁'},"
    "  {'type': 'Split', 'pattern': {'Regex': '\\\\s+|[\\\\p{N}x]*'}, 'behavior': 'MergedWithNext', 'invert': true}]},"
    " 'decoder': {'type': 'Metaspace', 'replacement': '▁'},"
    " 'model': {'type': 'BPE', 'unk_token': '<unk>', 'byte_fallback': true,"
    "  'vocab': {'<unk>': 0, '<s>': 1, '</s>': 2, '\\u2581': 3, 'a': 4, 'b': 5, 'ab': 6, '▁ab': 7,"
    "   '<0xC3>': 8, '<0xA9>': 9, '<0xE2>': 10},"
    "  'merges': ['a b', ['▁', 'ab']]}}";

static const char sample[] = "<s>ab  e\xCC\x81 12x <think> </s> \xE2\x96\x81\xF0\x9F\xA6\x99 ab";
static const char *const file_names[] = {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                                         "config.json", "vocab.gguf"};
static char folder[64];
static pl_error error;

static const char *path_of(const char *name) {
    static char path[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void write_bytes(const char *name, const char *bytes, size_t length) {
    unlink(path_of(name)); /* a file system may wait for the disk before it truncates */
    FILE *out = fopen(path_of(name), "wb");
    assert_non_null(out);
    assert_int_equal(fwrite(bytes, 1, length, out), length);
    assert_int_equal(fclose(out), 0);
}

static void write_json(const char *name, const char *text) {
    buf json = {0};
    for (; *text; text++) buf_putc(&json, *text == '\'' ? '"' : *text);
    write_bytes(name, json.data, json.length);
    buf_free(&json);
}

static tokenizer *open_folder(void) {
    tokenizer *t;
    assert_ok(tokenizer_open(folder, &t, &error), &error);
    return t;
}

static int set_up(void **state) {
    snprintf(folder, sizeof folder, "/tmp/paceline-tokenizer-XXXXXX");
    assert_non_null(mkdtemp(folder));
    write_json("tokenizer.json", sentencepiece);
    *state = open_folder();
    return 0;
}

static int tear_down(void **state) {
    tokenizer_destroy(*state);
    for (size_t i = 0; i < COUNT_OF(file_names); i++) unlink(path_of(file_names[i]));
    return rmdir(folder);
}

static void looks_tokens_up_both_ways(void **state) {
    const tokenizer *t = *state;
    assert_int_equal(tokenizer_size(t), SIZE);
    for (pl_token id = 0; id < SIZE; id++) {
        pl_string bytes = tokenizer_token_bytes(t, id);
        assert_int_equal(tokenizer_find(t, bytes.data, bytes.length), id);
        assert_int_equal(tokenizer_is_control(t, id), id <= EOS);
    }
    assert_string_equal(tokenizer_token_bytes(t, MARK_AB).data, " ab");
    assert_string_equal(tokenizer_token_bytes(t, BYTE_C3).data, "\xC3");
    assert_int_equal(tokenizer_find(t, "<0xC3>", 6), TOKEN_NONE);
    assert_int_equal(tokenizer_find(t, "", 0), TOKEN_NONE);
    assert_int_equal(tokenizer_token_bytes(t, SIZE).length + tokenizer_token_bytes(t, -1).length, 0);
    assert_false(tokenizer_is_control(t, SIZE));
}

static void streams_whole_characters(void **state) {
    static const struct {
        pl_token token;
        const char *text;
    } steps[] = {
        {BOS, ""},     {MARK_AB, "ab"}, {MARK_AB, " ab"},
        {BYTE_C3, ""}, {BYTE_A9, "é"},  {BYTE_A9, UTF8_REPLACEMENT},
        {BYTE_E2, ""}, {BYTE_A9, ""},   {A, UTF8_REPLACEMENT "a"},
        {SIZE, ""},    {EOS, ""},       {THINK, "<think>"},
        {BYTE_C3, ""},
    };
    token_decoder decoder = token_decoder_start(*state, DECODE_TEXT_START);
    buf text = {0};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        token_decoder_push(&decoder, steps[i].token, &text);
        assert_string_equal(buf_text(&text), steps[i].text);
        buf_truncate(&text, 0);
    }
    token_decoder_finish(&decoder, &text);
    tokenizer_decode(*state, (const pl_token[]){MARK_AB, EOS}, 2, DECODE_SHOW_CONTROL, &text);
    assert_string_equal(buf_text(&text), UTF8_REPLACEMENT " ab</s>");
    buf_free(&text);
}

static void check_ends(pl_token bos, pl_token eos, bool adds_both) {
    tokenizer *t = open_folder();
    assert_int_equal(tokenizer_bos(t), bos);
    assert_int_equal(tokenizer_eos(t), eos);
    assert_int_equal(tokenizer_adds_bos(t), adds_both);
    pl_token *tokens;
    size_t count;
    encode_options options = {.flags = PL_TOKENIZE_ADD_SPECIAL};
    assert_ok(tokenizer_encode(t, NULL, 0, &options, &tokens, &count, &error), &error);
    assert_int_equal(count, adds_both ? 2 : 0);
    assert_memory_equal(tokens, ((const pl_token[]){bos, eos}), count * sizeof *tokens);
    mem_free(tokens);
    tokenizer_destroy(t);
}

static void each_side_file_overrides_the_one_before(void **state) {
    (void)state;
    check_ends(TOKEN_NONE, TOKEN_NONE, false);
    write_json("config.json", "{'bos_token_id': 4, 'eos_token_id': [5, 6]}");
    check_ends(A, B, false);
    write_json("special_tokens_map.json", "{'bos_token': {'content': '<s>'}, 'eos_token': '</s>'}");
    check_ends(BOS, EOS, false);
    write_json("tokenizer_config.json", "{'eos_token': '<end>', 'add_bos_token': true, 'add_eos_token': true,"
                                        " 'added_tokens_decoder': {'14': {'content': '<end>', 'special': true}}}");
    check_ends(BOS, 14, true);
}

static void refuses_bad_input(void **state) {
    pl_token *tokens;
    size_t count;
    encode_options options = {0};
    assert_fails(tokenizer_encode(*state, "ab\xC3", 3, &options, &tokens, &count, &error), &error, PL_ERR_INVALID,
                 "not UTF-8 at byte 2");
    options = (encode_options){.user_ranges = &(text_range){1, 3}, .user_range_count = 1};
    assert_fails(tokenizer_encode(*state, "ab", 2, &options, &tokens, &count, &error), &error, PL_ERR_INVALID,
                 "outside the text");

    tokenizer *t;
    write_json("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
    assert_fails(tokenizer_open(folder, &t, &error), &error, PL_ERR_FORMAT, "git lfs pull");
    unlink(path_of("tokenizer.json"));
    assert_fails(tokenizer_open(folder, &t, &error), &error, PL_ERR_IO, "tokenizer.json is missing");
}

/* The sample, encoded and decoded again. */
static pl_status round_trip(const tokenizer *t, buf *text) {
    encode_options options = {.flags = PL_TOKENIZE_ADD_SPECIAL | PL_TOKENIZE_PARSE_SPECIAL,
                              .user_ranges = &(text_range){4, 12},
                              .user_range_count = 1};
    pl_token *tokens;
    size_t count;
    pl_status status = tokenizer_encode(t, sample, strlen(sample), &options, &tokens, &count, NULL);
    buf_truncate(text, 0);
    if (status == PL_OK) tokenizer_decode(t, tokens, count, DECODE_SHOW_CONTROL, text);
    mem_free(tokens);
    return status;
}

typedef struct {
    const tokenizer *tokenizer;
    const char *expected;
    pthread_t thread;
    int agreements;
} worker;

enum { ROUNDS = 200 };

static void *work(void *argument) {
    worker *w = argument;
    buf text = {0};
    for (int i = 0; i < ROUNDS; i++)
        w->agreements += round_trip(w->tokenizer, &text) == PL_OK && strcmp(buf_text(&text), w->expected) == 0;
    buf_free(&text);
    return NULL;
}

static void threads_share_one_tokenizer(void **state) {
    buf expected = {0};
    assert_int_equal(round_trip(*state, &expected), PL_OK);
    worker workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i] = (worker){.tokenizer = *state, .expected = buf_text(&expected)};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++) pthread_join(workers[i].thread, NULL);
    for (size_t i = 0; i < COUNT_OF(workers); i++) assert_int_equal(workers[i].agreements, ROUNDS);
    buf_free(&expected);
}

/* Whether the model loads. If it does, it must work; if not, the error must be one line that names it. */
static bool loads_or_explains(const char *model) {
    tokenizer *t;
    if (tokenizer_open(model, &t, &error) != PL_OK) {
        assert_null(t);
        assert_non_null(strstr(error.message, folder));
        assert_null(strchr(error.message, '\n'));
        return false;
    }
    buf text = {0};
    assert_int_equal(round_trip(t, &text), PL_OK);
    assert_true(utf8_is_valid(text.data, text.length));
    buf_free(&text);
    tokenizer_destroy(t);
    return true;
}

/* Cuts the file at each byte, and damages each byte. */
static void damage(const char *name, bool is_model) {
    static const char likely[] = "\"\\{}[],:019\0\xFF\x80";
    buf bytes = {0};
    assert_ok(file_read_all(path_of(name), 1 << 20, &bytes, &error), &error);
    const char *model = is_model ? path_of(name) : folder;
    assert_true(loads_or_explains(model));
    uint64_t seed = 5;
    size_t refused = 0;
    for (size_t at = 0; at < bytes.length; at++) {
        write_bytes(name, bytes.data, at);
        refused += !loads_or_explains(model);
        char original = bytes.data[at];
        bytes.data[at] = likely[test_random_below(&seed, sizeof likely)];
        write_bytes(name, bytes.data, bytes.length);
        refused += !loads_or_explains(model);
        bytes.data[at] = original;
    }
    assert_in_range(refused, bytes.length, 2 * bytes.length - 1);
    buf_free(&bytes);
}

static void write_gguf(const tokenizer *t, bool with_description) {
    gguf_writer *writer;
    assert_ok(gguf_writer_create(&writer, &error), &error);
    assert_ok(tokenizer_write_gguf(t, SIZE + 2, writer, &error), &error);
    if (!with_description) gguf_put_text(writer, "paceline.tokenizer.json", "");
    assert_ok(gguf_writer_begin(writer, path_of("vocab.gguf"), &error), &error);
    assert_ok(gguf_writer_finish(writer, &error), &error);
    gguf_writer_destroy(writer);
}

static void damaged_files_load_or_are_explained(void **state) {
    damage("tokenizer.json", false);
    for (int with_description = 0; with_description < 2; with_description++) {
        write_gguf(*state, with_description);
        damage("vocab.gguf", true);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(looks_tokens_up_both_ways),
        TEST(streams_whole_characters),
        TEST(each_side_file_overrides_the_one_before),
        TEST(refuses_bad_input),
        TEST(threads_share_one_tokenizer),
        TEST(damaged_files_load_or_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
