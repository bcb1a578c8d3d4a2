/* Fill's guesses at the text between values, for a model that writes a given reply in tokens of one byte. */
#include <string.h>

#include "base/mem.h"
#include "draft/guide.h"
#include "support/test.h"
#include "support/tiny_folder.h"

typedef struct {
    tokenizer *tokenizer;
    grammar_vocab *vocab;
    grammar_builder *builder;
} fixture;

static int set_up(void **state) {
    fixture *f = *state = mem_zalloc(1, sizeof *f);
    tiny_folder folder = tiny_folder_create();
    pl_error error;
    assert_ok(tokenizer_open(folder.path, &f->tokenizer, &error), &error);
    tiny_folder_remove(&folder);
    assert_ok(grammar_vocab_create(f->tokenizer, TINY_VOCAB, &(pl_token){TINY_END}, 1, &f->vocab, &error), &error);
    f->builder = grammar_builder_create(f->vocab);
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    grammar_builder_destroy(f->builder);
    grammar_vocab_destroy(f->vocab);
    tokenizer_destroy(f->tokenizer);
    mem_free(f);
    return 0;
}

static pl_token token_of(char c) {
    return c == '~' ? TINY_TURN : (uint8_t)c;
}

/* Checks which bytes of the reply cost a pass, being neither forced nor proposed. ~ stands for a control token. */
static void assert_sampled(fixture *f, grammar_part root, const char *reply, const char *expected) {
    pl_token tokens[512];
    guide_spec spec = {.max_tokens = COUNT_OF(tokens), .fill = true};
    guide g;
    pl_error error;
    assert_ok(grammar_compile(f->builder, root, &spec.grammar, &error), &error);
    assert_ok(guide_init(&g, &spec, &error), &error);
    buf sampled = {0};
    draft_chain chain = {0};
    for (uint32_t at = 0, checked = 0; reply[at]; at++) {
        tokens[at] = token_of(reply[at]);
        bool is_proposed = checked < chain.length && chain.tokens[checked++] == tokens[at];
        bool is_known = is_proposed || guide_forced(&g) != TOKEN_NONE;
        if (!is_known) buf_putc(&sampled, reply[at]);
        assert_ok(guide_take(&g, tokens, at + 1, PL_ORIGIN_SAMPLED, &error), &error);
        if (is_known) continue;
        for (; reply[at + 1] && guide_forced(&g) != TOKEN_NONE; at++) {
            tokens[at + 1] = token_of(reply[at + 1]);
            assert_ok(guide_take(&g, tokens, at + 2, PL_ORIGIN_FORCED, &error), &error);
        }
        guide_propose(&g, PL_DRAFT_MAX_DEPTH, &chain);
        checked = 0;
    }
    assert_string_equal(buf_text(&sampled), expected);
    buf_free(&sampled);
    guide_free(&g);
    grammar_release(spec.grammar);
}

static grammar_part record(fixture *f, grammar_schema options) {
    json_t *schema =
        json_pack("{ss s{s{ss} s{ss s{s{ss} s{ss}} s[ss]} s{ss}} s[sss]}", "type", "object", "properties", "name",
                  "type", "string", "size", "type", "object", "properties", "wide", "type", "integer", "high", "type",
                  "integer", "required", "wide", "high", "kind", "type", "string", "required", "name", "size", "kind");
    options.schema = schema;
    options.path = "schema";
    grammar_part made = grammar_json(f->builder, &options);
    json_decref(schema);
    return made;
}

/* A value's bytes and the one that ends it are all that must be sampled, but for the reply's first choice and its last
 * byte, which a chain yields without holding it. */
static void an_indented_reply_costs_only_its_values(void **state) {
    assert_sampled(
        *state, record(*state, (grammar_schema){0}),
        "{\n  \"name\": \"A\",\n  \"size\": {\n    \"wide\": 1,\n    \"high\": 2\n  },\n  \"kind\": \"B\"\n}",
        "\nA\"1,2\nB\"}");
}

static void tabs_are_learnt_from_the_first_line(void **state) {
    assert_sampled(
        *state, record(*state, (grammar_schema){0}),
        "{\n\t\"name\": \"A\",\n\t\"size\": {\n\t\t\"wide\": 1,\n\t\t\"high\": 2\n\t},\n\t\"kind\": \"B\"\n}",
        "\n\t\"A\"1,2\nB\"}");
}

static void a_compact_reply_costs_one_wrong_guess(void **state) {
    assert_sampled(*state, record(*state, (grammar_schema){.lenient = true}),
                   "{\"name\":\"A\",\"size\":{\"wide\":1,\"high\":2},\"kind\":\"B\"}", "\"\"A\"1,2}B\"}");
}

static void the_quotes_in_use_are_proposed(void **state) {
    assert_sampled(*state, record(*state, (grammar_schema){.python = true}),
                   "{'name': 'A', 'size': {'wide': 1, 'high': 2}, 'kind': 'B'}", "'A'1,2}B'}");
}

static void raw_markers_are_proposed(void **state) {
    assert_sampled(*state, record(*state, (grammar_schema){.raw_quote = "<|turn|>"}),
                   "{name:~A~,size:{wide:1,high:2},kind:~B~}", "n~A~1,2}B~}");
}

static void tags_are_proposed_in_order_but_may_come_in_any(void **state) {
    fixture *f = *state;
    grammar_builder *b = f->builder;
    static const char *const tags[] = {"<query>", "<lang>", "<page>", "<size>"};
    grammar_member members[COUNT_OF(tags)];
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        grammar_part value = grammar_bare_value(b, &(grammar_schema){.path = "value"}, ";");
        members[i] = (grammar_member){GRAMMAR_SEQUENCE(b, grammar_literal(b, tags[i]), value, grammar_space(b)), true};
    }
    grammar_part list = grammar_members(b, members, COUNT_OF(members), NULL, grammar_literal(b, ""), true);
    assert_sampled(f, GRAMMAR_SEQUENCE(b, list, grammar_literal(b, "<|turn|>")),
                   "<page>A;\n<size>B;\n<query>C;\n<lang>D;\n~", "pA;B;C;D;~");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(an_indented_reply_costs_only_its_values),
        TEST(tabs_are_learnt_from_the_first_line),
        TEST(a_compact_reply_costs_one_wrong_guess),
        TEST(the_quotes_in_use_are_proposed),
        TEST(raw_markers_are_proposed),
        TEST(tags_are_proposed_in_order_but_may_come_in_any),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
