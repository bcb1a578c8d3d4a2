#include <string.h>

#include "base/mem.h"
#include "chat/constraint.h"
#include "support/call_text.h"
#include "support/test.h"
#include "support/tiny_folder.h"

/* Requests and schemas are JSON with single quotes. */
#define TOOL(name, rest) "{'function': {'name': '" name "'" rest "}}"
#define F                                                                                                              \
    TOOL("f", ", 'parameters': {'properties': {'n': {'type': 'integer', 'maximum': 9}, 's': {'$ref': '#/$defs/s'}, "   \
              "'b': {'type': 'boolean'}}, 'required': ['n'], '$defs': {'s': {'type': 'string'}}}")
#define OFFER(more)                                                                                                    \
    "{'tools': [" F ", " TOOL("g", "") ", " TOOL("open", ", 'parameters': {'type': 'object'}") "]" more "}"
#define F1 JSON_CALL("f", "{\"n\": 1}")
#define G JSON_CALL("g", "{}")
#define THOUGHT "<think>\n" JSON_CALL("h", "?") "\n</think>\n\n"
#define LLAMA_G "{\"name\": \"g\", \"parameters\": {}}"

static const struct {
    call_form form;
    thinking_state thinking;
    const char *chat, *schema;
    const char *allowed[6], *refused[6];
} cases[] = {
    {CALL_FORM_JSON,
     THINKING_NEVER,
     OFFER(""),
     NULL,
     {"", "words <tool", "a\n" F1, F1 "\n" G "\n" F1, JSON_CALL("open", "{\"k\": []}")},
     {JSON_CALL("h", "{}"), JSON_CALL("f", "{}"), JSON_CALL("f", "{\"n\": 10}"), F1 " and", "<tool_call>"}},
    {CALL_FORM_JSON, THINKING_POSSIBLE, OFFER(""), NULL, {THOUGHT G, THOUGHT "a", G}, {"<think>a", "a" THOUGHT}},
    {CALL_FORM_JSON,
     THINKING_POSSIBLE,
     OFFER(", 'tool_choice': 'required'"),
     NULL,
     {G, THOUGHT G "\n" F1},
     {"", "a" G, THOUGHT "a"}},
    {CALL_FORM_GENERIC,
     THINKING_CLOSED,
     OFFER(", 'tool_choice': {'function': {'name': 'g'}}"),
     NULL,
     {G},
     {F1, G "\n" G, THOUGHT G}},
    {CALL_FORM_JSON, THINKING_NEVER, OFFER(", 'parallel_tool_calls': false"), NULL, {G, "a"}, {G "\n" G}},
    {CALL_FORM_JSON, THINKING_NEVER, OFFER(", 'tool_choice': 'none'"), NULL, {"a <tool"}, {G, "a<tool_call>"}},
    {CALL_FORM_JSON,
     THINKING_OPEN,
     OFFER(""),
     "{'type': 'null'}",
     {"a</think>\n\nnull", "</think>" G},
     {"null", "</think>a", "</think>null" G}},
    {CALL_FORM_XML,
     THINKING_NEVER,
     OFFER(""),
     NULL,
     {XML_CALL("f", PARAMETER("n", "1") PARAMETER("s", "\"\n</tool_call>") PARAMETER("b", "True")),
      XML_CALL("g", "") "\n" XML_CALL("open", PARAMETER("k", "v") PARAMETER("l", "[1]"))},
     {XML_CALL("f", ""), XML_CALL("f", PARAMETER("n", "x")), XML_CALL("f", PARAMETER("n", "1") PARAMETER("b", "true")),
      XML_CALL("f", PARAMETER("n", "1") PARAMETER("k", "1")), XML_CALL("g", PARAMETER("n", "1"))}},
    {CALL_FORM_LLAMA,
     THINKING_NEVER,
     OFFER(""),
     NULL,
     {LLAMA_G, "<|python_tag|>" LLAMA_G, "{\"type\": \"function\", \"name\": \"g\", \"parameters\": {}}",
      "a {\"name\": \"h"},
     {LLAMA_G "\n" LLAMA_G, " {\"name\": \"h\", \"parameters\": {}}"}},
    {CALL_FORM_LLAMA, THINKING_NEVER, OFFER(", 'tool_choice': 'none'"), NULL, {"{}"}, {LLAMA_G}},
};

static json_t *parse(const char *text) {
    if (!text) return NULL;
    buf json = {0};
    for (; *text; text++) buf_append(&json, *text == '\'' ? "\"" : text, 1);
    json_t *value = json_loads(json.data, 0, NULL);
    assert_non_null(value);
    buf_free(&json);
    return value;
}

static pl_status compile(grammar_vocab *vocab, reply_shape shape, const char *chat, const char *schema, grammar **out,
                         pl_error *error) {
    json_t *request = parse(chat), *content = parse(schema);
    assert_ok(tool_offer_read(request, &shape.tools, error), error);
    pl_status status =
        chat_constraint_compile(&shape, &(content_rule){.schema = content}, PL_NO_LIMIT, vocab, out, error);
    json_decref(shape.tools.callable);
    json_decref(request);
    json_decref(content);
    return status;
}

static void replies_are_allowed_and_refused(void **state) {
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        reply_shape shape = {cases[i].thinking, .calls = {cases[i].form, .python_words = true, .between = "\n"}};
        grammar *g;
        pl_error error;
        assert_ok(compile(*state, shape, cases[i].chat, cases[i].schema, &g, &error), &error);
        for (const char *const *text = cases[i].allowed; *text; text++)
            if (!grammar_accepts(g, *text, strlen(*text))) fail_msg("case %zu refuses %s", i, *text);
        for (const char *const *text = cases[i].refused; *text; text++)
            if (grammar_accepts(g, *text, strlen(*text))) fail_msg("case %zu allows %s", i, *text);
        grammar_release(g);
    }
}

static void a_reply_with_nothing_to_enforce_has_no_grammar(void **state) {
    for (thinking_state thinking = THINKING_NEVER; thinking <= THINKING_CLOSED; thinking++)
        for (int off = 0; off < 2; off++) {
            grammar *g;
            pl_error error;
            assert_ok(compile(*state, (reply_shape){thinking, .thinking_off = off}, "{}", NULL, &g, &error), &error);
            assert_int_equal(g != NULL, off && (thinking == THINKING_POSSIBLE || thinking == THINKING_OPEN));
            grammar_release(g);
        }
}

#define JOINT(strict)                                                                                                  \
    "{'tools': [" TOOL("f", ", 'strict': " strict                                                                      \
                            ", 'parameters': {'anyOf': [{'required': ['a']}, {'required': ['b']}]}") "]}"

static void the_xml_form_cannot_tie_a_strict_tools_parameters_together(void **state) {
    reply_shape shape = {.calls.form = CALL_FORM_XML};
    grammar *g;
    pl_error error;
    assert_fails(compile(*state, shape, JOINT("true"), NULL, &g, &error), &error, PL_ERR_INVALID,
                 "tools.f.parameters.anyOf");
    assert_ok(compile(*state, shape, JOINT("false"), NULL, &g, &error), &error);
    grammar_release(g);
}

static tokenizer *tiny_tokenizer;

static int make_vocab(void **state) {
    tiny_folder folder = tiny_folder_create();
    pl_status status = tokenizer_from_folder(folder.path, &tiny_tokenizer, NULL);
    tiny_folder_remove(&folder);
    grammar_vocab *vocab = NULL;
    if (status == PL_OK)
        status = grammar_vocab_create(tiny_tokenizer, TINY_VOCAB, &(pl_token){TINY_END}, 1, &vocab, NULL);
    *state = vocab;
    return status != PL_OK;
}

static int free_vocab(void **state) {
    grammar_vocab_destroy(*state);
    tokenizer_destroy(tiny_tokenizer);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_are_allowed_and_refused),
        cmocka_unit_test(a_reply_with_nothing_to_enforce_has_no_grammar),
        cmocka_unit_test(the_xml_form_cannot_tie_a_strict_tools_parameters_together),
    };
    return cmocka_run_group_tests(tests, make_vocab, free_vocab);
}
