/* The input is a template, rendered with variables of every type and then as a chat's. */
#include <string.h>

#include "base/utf8.h"
#include "chat/prompt.h"
#include "support.h"

static const char variables_text[] =
    "{\"s\": \" H\xC3\xA9llo, <w>orld\\n\", \"words\": [\"pear\", \"fig\", \"\"], \"numbers\": [3, 1.5, 0, -7],"
    "\"d\": {\"b\": 1, \"a\": [1, null, true], \"C\": {\"x\": \"y\"}, \"empty\": {}}, \"add_generation_prompt\": true,"
    "\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"f\", \"description\": \"Adds\", \"parameters\":"
    "{\"type\": \"object\", \"properties\": {\"a\": {\"type\": \"string\"}}}}}],"
    "\"messages\": [{\"role\": \"system\", \"content\": \"Be brief\"}, {\"role\": \"user\", \"content\": \"Hi\"},"
    "{\"role\": \"assistant\", \"content\": \"\", \"tool_calls\": [{\"id\": \"1\", \"function\": {\"name\": \"f\","
    "\"arguments\": \"{}\"}}]}, {\"role\": \"tool\", \"tool_call_id\": \"1\", \"content\": \"2\"}]}";

static const jinja_limits limits = {.steps = 20000, .output_bytes = 1 << 16, .memory_bytes = 1 << 22};

static void check_text(const char *text, size_t length, const text_range *ranges, size_t count) {
    REQUIRE(utf8_is_valid(text, length) && !text[length]);
    for (size_t i = 0; i < count; i++)
        REQUIRE(ranges[i].start < ranges[i].end && ranges[i].end <= (i + 1 < count ? ranges[i + 1].start : length));
}

static void render_chat(pl_string source, const json_t *request) {
    chat_template *template;
    chat_prompt prompt;
    pl_error error = {0};
    chat_template_options options = {.source = source, .eos = {"</s>", 4}, .limits = limits};
    if (!fuzz_succeeded(chat_template_create(&options, &template, &error), &error)) return;
    if (fuzz_succeeded(chat_prompt_render(template, request, 0, &prompt, &error), &error))
        check_text(prompt.text, prompt.length, prompt.user_ranges, prompt.user_range_count);
    chat_prompt_free(&prompt);
    chat_template_destroy(template);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static json_t *variables;
    if (!variables) variables = fuzz_parse(variables_text, strlen(variables_text));
    REQUIRE(variables);
    jinja_template *template;
    jinja_output out;
    pl_error error = {0};
    if (!fuzz_succeeded(jinja_compile((const char *)data, size, &template, &error), &error)) return 0;
    jinja_input input = {.variables = variables, .limits = limits};
    if (fuzz_succeeded(jinja_render(template, &input, &out, &error), &error))
        check_text(out.text, out.length, out.user_ranges, out.user_range_count);
    jinja_output_free(&out);
    jinja_destroy(template);
    if (memmem(data, size, "messages", 8)) render_chat((pl_string){(const char *)data, size}, variables);
    return 0;
}
