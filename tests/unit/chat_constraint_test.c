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
    const char *format;
    thinking_state thinking;
    const char *chat, *schema;
    const char *allowed[6], *refused[6];
} cases[] = {
    {"harmony",
     THINKING_POSSIBLE,
     "{}",
     "{'type': 'null'}",
     {"<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>null",
      "<|channel|>final <|constrain|>json<|message|>null"},
     {"<|channel|>final<|message|>a", "<|channel|>analysis<|message|>null"}},
    {"granite",
     THINKING_POSSIBLE,
     "{}",
     "{'type': 'null'}",
     {"null", "<think>a</think>\n<response>null</response>"},
     {"<response>null</response>", "null</response>"}},
    {"json",
     THINKING_POSSIBLE,
     OFFER(""),
     NULL,
     {"", "words <tool", "a\n" F1, F1 "\n" G "\n" F1, JSON_CALL("open", "{\"k\": []}")},
     {JSON_CALL("h", "{}"), JSON_CALL("f", "{}"), JSON_CALL("f", "{\"n\": 10}"), F1 " and", "<tool_call>"}},
    {"json", THINKING_POSSIBLE, OFFER(""), NULL, {THOUGHT G, THOUGHT "a", G}, {"<think>a", "a" THOUGHT}},
    {"json",
     THINKING_POSSIBLE,
     OFFER(", 'tool_choice': 'required'"),
     NULL,
     {G, THOUGHT G "\n" F1},
     {"", "a" G, THOUGHT "a"}},
    {"generic",
     THINKING_CLOSED,
     OFFER(", 'tool_choice': {'function': {'name': 'g'}}"),
     NULL,
     {G},
     {F1, G "\n" G, THOUGHT G}},
    {"json", THINKING_POSSIBLE, OFFER(", 'parallel_tool_calls': false"), NULL, {G, "a"}, {G "\n" G}},
    {"json", THINKING_POSSIBLE, OFFER(", 'tool_choice': 'none'"), NULL, {"a <tool"}, {G, "a<tool_call>"}},
    {"json",
     THINKING_OPEN,
     OFFER(""),
     "{'type': 'null'}",
     {"a</think>\n\nnull", "</think>" G},
     {"null", "</think>a", "</think>null" G}},
    {"xml",
     THINKING_POSSIBLE,
     OFFER(""),
     NULL,
     {XML_CALL("f", PARAMETER("n", "1") PARAMETER("s", "\"\n</tool_call>") PARAMETER("b", "True")),
      XML_CALL("g", "") "\n" XML_CALL("open", PARAMETER("k", "v") PARAMETER("l", "[1]"))},
     {XML_CALL("f", ""), XML_CALL("f", PARAMETER("n", "x")), XML_CALL("f", PARAMETER("n", "1") PARAMETER("k", "1")),
      XML_CALL("g", PARAMETER("n", "1"))}},
    {"llama",
     THINKING_POSSIBLE,
     OFFER(""),
     NULL,
     {LLAMA_G, "<|python_tag|>" LLAMA_G, "{\"type\": \"function\", \"name\": \"g\", \"parameters\": {}}",
      "a {\"name\": \"h"},
     {LLAMA_G "\n" LLAMA_G, " {\"name\": \"f\", \"parameters\": {}}"}},
    {"llama", THINKING_POSSIBLE, OFFER(", 'tool_choice': 'none'"), NULL, {"{\"name\": \"Oslo\"}"}, {LLAMA_G}},
    {"llama",
     THINKING_POSSIBLE,
     OFFER(", 'tool_choice': {'type': 'allowed_tools', 'allowed_tools': {'tools': [" TOOL("f", "") "]}}"),
     NULL,
     {"a"},
     {LLAMA_G}},
    {"json",
     THINKING_POSSIBLE,
     "{}",
     "{'type': 'null'}",
     {"null", "\n null\n", "\n<think>a</think>\n\nnull"},
     {"\n\n\nnull"}},
    {"xml",
     THINKING_CLOSED,
     "{'tools': [" TOOL("f", ", 'strict': true, 'parameters': {'properties': {'a': {}, 'b': {}, 'c': {}}, 'required': "
                             "['a', 'b'], 'additionalProperties': {'type': 'integer'}}") "]}",
     NULL,
     {XML_CALL("f", PARAMETER("c", "x") PARAMETER("a", "x") PARAMETER("d", "1") PARAMETER("b", "x"))},
     {XML_CALL("f", PARAMETER("b", "x") PARAMETER("a", "x")),
      XML_CALL("f", PARAMETER("a", "x") PARAMETER("b", "x") PARAMETER("d", "x")),
      XML_CALL("f", PARAMETER("a", "x") PARAMETER("b", "x") PARAMETER("a", "1"))}},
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

static reply_shape shape_of(const char *format, thinking_state thinking) {
    reply_shape shape = {.reasoning = {.open = THINK_OPEN, .close = THINK_CLOSE}, .thinking = thinking};
    assert_int_equal(format_find(format, &shape.format, NULL), PL_OK);
    if (shape.format->reasoning.open) shape.reasoning = shape.format->reasoning;
    return shape;
}

static pl_status compile(grammar_vocab *vocab, reply_shape shape, const char *chat, const char *schema, grammar **out,
                         pl_error *error) {
    json_t *request = parse(chat), *content = parse(schema);
    assert_ok(tool_offer_read(request, &shape.tools, error), error);
    pl_status status =
        chat_constraint_compile(&shape, &(content_rule){.schema = content}, PL_NO_LIMIT, vocab, out, error);
    tool_offer_release(&shape.tools);
    json_decref(request);
    json_decref(content);
    return status;
}

static void replies_are_allowed_and_refused(void **state) {
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        reply_shape shape = shape_of(cases[i].format, cases[i].thinking);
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
    for (thinking_state thinking = THINKING_POSSIBLE; thinking <= THINKING_OVER; thinking++)
        for (int off = 0; off < 2; off++) {
            grammar *g;
            pl_error error;
            reply_shape shape = shape_of("json", thinking);
            shape.thinking_off = off;
            assert_ok(compile(*state, shape, "{}", NULL, &g, &error), &error);
            assert_int_equal(g != NULL, off && (thinking == THINKING_POSSIBLE || thinking == THINKING_OPEN));
            grammar_release(g);
        }
}

#define JOINT(strict)                                                                                                  \
    "{'tools': [" TOOL("f", ", 'strict': " strict                                                                      \
                            ", 'parameters': {'anyOf': [{'required': ['a']}, {'required': ['b']}]}") "]}"

static void the_xml_form_cannot_tie_a_strict_tools_parameters_together(void **state) {
    reply_shape shape = shape_of("xml", THINKING_CLOSED);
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
