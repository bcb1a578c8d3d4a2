#include <string.h>

#include "base/mem.h"
#include "chat/reader.h"
#include "support/call_text.h"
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

/* The outcome is "reasoning|text", and then "|name arguments" for each call. */
static const struct {
    call_form form;
    const char *reply, *outcome;
} examples[] = {
    {CALL_FORM_JSON, "<think>\nUse <tool_call>.\n</think>\n\n" JSON_CALL("f", TRICKY), "Use <tool_call>.||f " TRICKY},
    {CALL_FORM_JSON, "a < b \n" JSON_CALL("fg", "{}") "\n" JSON_CALL("f", "{}") "\n", "|a < b|fg {}|f {}"},
    {CALL_FORM_JSON, " a \n", "| a \n"},
    {CALL_FORM_JSON, "\n", "|\n"},
    {CALL_FORM_JSON, "a\n<tool_call>\n{\"name\": \"f", "|a"},
    {CALL_FORM_JSON, "a\n<tool_", "|a\n<tool_"},
    {CALL_FORM_GENERIC, JSON_CALL("f", "{}") "\n<tool_", "||f {}"},
    {CALL_FORM_JSON, JSON_CALL("g", "{}"), "|" JSON_CALL("g", "{}")},
    {CALL_FORM_JSON, "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"cut", "||f {\"s\": \"cut"},
    {CALL_FORM_GENERIC, "a \n\n" JSON_CALL("f", "{}") "\n" JSON_CALL("f", "{}"), "|a \n\n|f {}|f {}"},
    {CALL_FORM_GENERIC, "\n" JSON_CALL("f", "{}"), "||f {}"},
    {CALL_FORM_XML,
     "<think>a</think>b\n\n" XML_CALL("fg", PARAMETER("s", "\"é\"\n</tool_call>\n</param\n") PARAMETER("n", "12")),
     "a|b|fg {\"s\": \"\\\"é\\\"\\n</tool_call>\\n</param\\n\", \"n\": 12}"},
    {CALL_FORM_XML,
     XML_CALL("fg", PARAMETER("s", "12") PARAMETER("b", "True") PARAMETER("w", "1") PARAMETER("m", "12")),
     "||fg {\"s\": \"12\", \"b\": true, \"w\": \"1\", \"m\": \"12\"}"},
    {CALL_FORM_XML,
     XML_CALL("fg", PARAMETER("s", "") PARAMETER("m", "None") PARAMETER("l", "[1]")) "\n" XML_CALL("f", ""),
     "||fg {\"s\": \"\", \"m\": null, \"l\": [1]}|f {}"},
    {CALL_FORM_XML, XML_CALL("f", PARAMETER("x", "{\"a\": 1}") PARAMETER("y", "\"q\"") PARAMETER("z", "{a")),
     "||f {\"x\": {\"a\": 1}, \"y\": \"\\\"q\\\"\", \"z\": \"{a\"}"},
    {CALL_FORM_XML,
     XML_CALL("fg", PARAMETER("e", "1") PARAMETER("i", "1.5")) XML_CALL("fg", PARAMETER("e", "2") PARAMETER("i", "1")),
     "||fg {\"e\": \"1\", \"i\": \"1.5\"}|fg {\"e\": 2, \"i\": 1}"},
    {CALL_FORM_XML, "<tool_call>\n<function=fg>\n<parameter=s>\ncut\n</", "||fg {\"s\": \"cut"},
    {CALL_FORM_LLAMA, "\n{\"name\": \"f\", \"parameters\": " TRICKY "}", "||f " TRICKY},
    {CALL_FORM_LLAMA, "<|python_tag|>{\"type\": \"function\", \"name\": \"fg\", \"parameters\": {}}", "||fg {}"},
    {CALL_FORM_LLAMA, "{\"name\": \"f\", \"age\": 3}", "|{\"name\": \"f\", \"age\": 3}"},
    {CALL_FORM_LLAMA, "As {\"name\": \"f\", \"parameters\": {}}", "|As {\"name\": \"f\", \"parameters\": {}}"},
};

typedef struct {
    reply_shape shape;
    chat_reader reader;
    buf reasoning, text, calls;
    uint32_t call_count;
} reading;

static void start(reading *r, call_form form, json_t *callable) {
    *r = (reading){.shape = {.thinking = THINKING_POSSIBLE, .calls.form = form, .tools.callable = callable}};
    r->reader = chat_reader_start(&r->shape);
}

static void feed(reading *r, pl_event_kind kind, const char *text, size_t length, const char *control) {
    pl_event event = {.kind = kind, .text = {text, length}};
    assert_true(chat_reader_read(&r->reader, &event, control));
    buf_append(&r->reasoning, event.reasoning.data, event.reasoning.length);
    buf_append(&r->text, event.text.data, event.text.length);
    for (size_t i = 0; i < event.call_count; i++) {
        const pl_call_delta *delta = &event.calls[i];
        if (delta->name) buf_printf(&r->calls, "|%s ", delta->name);
        r->call_count += delta->name != NULL;
        assert_int_equal(delta->index, r->call_count - 1);
        buf_append(&r->calls, delta->arguments.data, delta->arguments.length);
    }
}

static void finish(reading *r, const char *outcome) {
    feed(r, PL_EVENT_DONE, "", 0, NULL);
    buf_printf(&r->reasoning, "|%s%s", buf_text(&r->text), buf_text(&r->calls));
    assert_string_equal(buf_text(&r->reasoning), outcome);
    chat_reader_free(&r->reader);
    buf_free(&r->reasoning);
    buf_free(&r->text);
    buf_free(&r->calls);
}

static void every_cut_gives_the_same_result(void **state) {
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        const char *reply = examples[i].reply;
        size_t length = strlen(reply), steps[] = {1, 2, 7, length};
        for (size_t cut = 0; cut <= length; cut++)
            for (size_t k = 0; k < COUNT_OF(steps); k++) {
                reading r;
                start(&r, examples[i].form, *state);
                feed(&r, PL_EVENT_TOKEN, reply, cut, NULL);
                for (size_t at = cut; at < length; at += steps[k])
                    feed(&r, PL_EVENT_TOKEN, reply + at, MIN(steps[k], length - at), NULL);
                finish(&r, examples[i].outcome);
            }
    }
}

static void a_long_string_streams_before_it_ends(void **state) {
    static const char begun[] = "<tool_call>\n<function=fg>\n<parameter=s>\nline\nand";
    reading r;
    start(&r, CALL_FORM_XML, *state);
    feed(&r, PL_EVENT_TOKEN, begun, strlen(begun), NULL);
    assert_string_equal(buf_text(&r.calls), "|fg {\"s\": \"line\\nand");
    finish(&r, "||fg {\"s\": \"line\\nand");
}

static void tags_may_be_control_tokens(void **state) {
    static const char inside[] = "\n{\"name\": \"f\", \"arguments\": {}}\n";
    for (int offered = 0; offered < 2; offered++) {
        reading r;
        start(&r, CALL_FORM_JSON, offered ? *state : NULL);
        feed(&r, PL_EVENT_TOKEN, "", 0, "<think>");
        feed(&r, PL_EVENT_TOKEN, "a", 1, "</think>");
        feed(&r, PL_EVENT_TOKEN, "b", 1, "<|pad|>");
        feed(&r, PL_EVENT_TOKEN, "", 0, "<tool_call>");
        feed(&r, PL_EVENT_TOKEN, inside, strlen(inside), "</tool_call>");
        finish(&r, offered ? "a|b|f {}" : "a|b\n{\"name\": \"f\", \"arguments\": {}}\n");
    }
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
        cmocka_unit_test(a_long_string_streams_before_it_ends),
        cmocka_unit_test(tags_may_be_control_tokens),
    };
    return cmocka_run_group_tests(tests, read_tools, free_tools);
}
