#include "base/mem.h"
#include "base/text.h"
#include "chat/reader.h"
#include "support/call_text.h"
#include "support/format_check.h"
#include "support/test.h"

#define TRICKY "{\"s\": \"é</tool_call>\\\"}\\\\\", \"o\": {\"k\": [{}]}}"

static const char tools[] = "{\"f\": {}, \"fg\": {\"parameters\": {\"$ref\": \"#/$defs/all\", \"$defs\": {"
                            "\"word\": {\"enum\": [\"1\", \"2\"]}, \"loop\": {\"anyOf\": [{\"$ref\": "
                            "\"#/$defs/loop\"}, {\"$ref\": \"#/$defs/loop\"}]},"
                            "\"all\": {\"properties\": {\"s\": {\"type\": \"string\"}, \"n\": {\"type\": \"integer\"}, "
                            "\"b\": {\"type\": \"boolean\"},"
                            "\"w\": {\"allOf\": [{\"$ref\": \"#/$defs/word\"}]}, \"l\": {\"$ref\": \"#/$defs/loop\"},"
                            "\"e\": {\"enum\": [\"1\", 2]}, \"i\": {\"type\": [\"string\", \"integer\"]},"
                            "\"m\": {\"anyOf\": [{\"type\": \"string\"}, {\"type\": \"null\"}]}}}}}}}";

/* Replies that are cut short, or that no grammar was held to. The formats' own tests have the whole, valid ones. */
static const struct {
    const char *format, *reply, *outcome;
} examples[] = {
    {"json", "<think>\nUse <tool_call>.\n</think>\n\n" JSON_CALL("f", TRICKY), "Use <tool_call>.||f " TRICKY},
    {"json", "a < b \n" JSON_CALL("fg", "{}") "\n" JSON_CALL("f", "{}") "\n", "|a < b|fg {}|f {}"},
    {"json", " a \n", "| a \n"},
    {"json", "\n", "|\n"},
    {"json", "a\n<tool_call>\n{\"name\": \"f", "|a"},
    {"json", "a\n<tool_", "|a\n<tool_"},
    {"json", JSON_CALL("g", "{}"), "|" JSON_CALL("g", "{}")},
    {"json", "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"cut", "||f {\"s\": \"cut"},
    {"json", "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 12", "||f {\"n\": 12"},
    {"json", "<think>So " JSON_CALL("f", "{}"), "So " JSON_CALL("f", "{}") "|"},
    {"generic", JSON_CALL("f", "{}") "\n<tool_", "||f {}"},
    {"generic", "a \n\n" JSON_CALL("f", "{}") "\n" JSON_CALL("f", "{}"), "|a \n\n|f {}|f {}"},
    {"generic", "\n" JSON_CALL("f", "{}"), "||f {}"},
    {"xml", XML_CALL("fg", PARAMETER("s", "12") PARAMETER("b", "True") PARAMETER("w", "1") PARAMETER("m", "12")),
     "||fg {\"s\": \"12\", \"b\": true, \"w\": \"1\", \"m\": \"12\"}"},
    {"xml", XML_CALL("fg", PARAMETER("s", "") PARAMETER("m", "None") PARAMETER("l", "[1]")) "\n" XML_CALL("f", ""),
     "||fg {\"s\": \"\", \"m\": null, \"l\": [1]}|f {}"},
    {"xml",
     XML_CALL("f", PARAMETER("x", "{\"a\": 1}") PARAMETER("y", "\"q\"") PARAMETER("z", "{a") PARAMETER("v", "1 2")),
     "||f {\"x\": {\"a\": 1}, \"y\": \"\\\"q\\\"\", \"z\": \"{a\", \"v\": \"1 2\"}"},
    {"xml",
     XML_CALL("fg", PARAMETER("e", "1") PARAMETER("i", "1.5")) XML_CALL("fg", PARAMETER("e", "2") PARAMETER("i", "1")),
     "||fg {\"e\": \"1\", \"i\": \"1.5\"}|fg {\"e\": 2, \"i\": 1}"},
    {"xml", XML_CALL("fg", PARAMETER("n", "1234567890123456789012345678901234567890")),
     "||fg {\"n\": 1234567890123456789012345678901234567890}"},
    {"xml", "<tool_call>\n<function=fg>\n<parameter=s>\ncut\n</", "||fg {\"s\": \"cut"},
    {"glm", "a<tool_call>f", "|a"},
    {"harmony", "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final", "a|"},
    {"lfm2", "<|tool_call_start|>[fg(s='cut", "||fg {\"s\": \"cut"},
};

static reply_shape shape_of(const char *format, json_t *callable) {
    reply_shape shape = {.reasoning = {.open = THINK_OPEN, .close = THINK_CLOSE}, .tools.callable = callable};
    assert_int_equal(format_find(format, &shape.format, NULL), PL_OK);
    if (shape.format->reasoning.open) shape.reasoning = shape.format->reasoning;
    shape.keeps_space = shape.format == &format_generic;
    return shape;
}

static void every_cut_gives_the_same_result(void **state) {
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        reply_shape shape = shape_of(examples[i].format, *state);
        assert_read_as(&shape, NULL, examples[i].reply, PL_FINISH_LENGTH, examples[i].outcome);
    }
}

static void content_under_a_schema_holds_no_call(void **state) {
    reply_shape shape = shape_of("xml", *state);
    shape.content_is_fixed = true;
    assert_read_as(&shape, NULL, "[\"<function=f></function>\"]", PL_FINISH_STOP, "|[\"<function=f></function>\"]");
    assert_read_as(&shape, NULL, "\n<function=f></function>", PL_FINISH_STOP, "||f {}");
}

static void text_streams_before_it_ends(void **state) {
    reply_shape shape = shape_of("xml", *state);
    chat_reader reader = chat_reader_start(&shape, NULL);
    pl_event event = {.kind = PL_EVENT_TOKEN, .reasoning = text_from("Like " XML_CALL("f", "") " but <b")};
    assert_true(chat_reader_read(&reader, &event, false));
    assert_string_equal(event.reasoning.data, "Like " XML_CALL("f", "") " but <b");
    event =
        (pl_event){.kind = PL_EVENT_TOKEN, .text = text_from("<tool_call>\n<function=fg>\n<parameter=s>\nline\nand")};
    assert_true(chat_reader_read(&reader, &event, false));
    assert_int_equal(event.call_count, 1);
    assert_string_equal(event.calls[0].arguments.data, "{\"s\": \"line\\nand");
    chat_reader_free(&reader);
}

static int read_tools(void **state) {
    *state = json_loads(tools, 0, NULL);
    return !*state;
}

static int free_tools(void **state) {
    json_decref(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cut_gives_the_same_result),
        cmocka_unit_test(content_under_a_schema_holds_no_call),
        cmocka_unit_test(text_streams_before_it_ends),
    };
    return cmocka_run_group_tests(tests, read_tools, free_tools);
}
