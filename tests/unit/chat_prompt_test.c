#include <stdio.h>
#include <string.h>

#include "chat/prompt.h"
#include "support/marked.h"
#include "support/test.h"

#define EACH(body) "{% for m in messages %}" body "{% endfor %}"
#define SAYING(message) "{'messages': [{'role': 'user', 'content': 'a'}, " message "]}"
#define ASKING(options) "{'messages': [{'role': 'user', 'content': 'a'}], " options "}"
#define CALLING(function) SAYING("{'role': 'assistant', 'content': null, 'tool_calls': [{'function': " function "}]}")
#define TOOLS "'tools': [{'type': 'function', 'function': {'name': 'f'}}]"

/* A template with the JSON format of calls. */
#define NATIVE                                                                                                         \
    "{{ tools }}" EACH("{{ m.content }}{% for c in m.tool_calls %}"                                                    \
                       "<tool_call>{{ {'name': c.function.name, 'arguments': c.function.arguments} | tojson "          \
                       "}}</tool_call>{% endfor %}")

static const char plain[] = EACH("{{ '<|' + m.role + '|>' + m.content + eos_token }}");

static chat_template *create(const char *source) {
    chat_template *template;
    pl_error error;
    chat_template_options options = {.source = {source, strlen(source)}, .eos = {"</s>", 4}};
    assert_ok(chat_template_create(&options, &template, &error), &error);
    return template;
}

/* The request is JSON with single quotes. It must come out of the rendering as it went in. */
static pl_status render(const char *source, const char *request, chat_prompt *out, pl_error *error) {
    buf text = {0};
    for (const char *c = request; *c; c++) buf_append(&text, *c == '\'' ? "\"" : c, 1);
    json_t *json;
    assert_ok(json_read_text(text.data, text.length, JSON_DEFAULT_MAX_DEPTH, &json, error), error);
    json_t *before = json_deep_copy(json);
    chat_template *template = create(source);
    pl_status status = chat_prompt_render(template, json, 0, out, error);
    assert_true(json_equal(json, before));
    chat_template_destroy(template);
    json_decref(before);
    json_decref(json);
    buf_free(&text);
    return status;
}

static thinking_state check(const char *source, const char *request, const char *wanted) {
    chat_prompt prompt;
    pl_error error;
    assert_ok(render(source, request, &prompt, &error), &error);
    assert_marked(prompt.text, prompt.length, prompt.user_ranges, prompt.user_range_count, wanted);
    thinking_state thinking = prompt.shape.thinking;
    chat_prompt_free(&prompt);
    return thinking;
}

static void check_refused(const char *source, const char *request, const char *words) {
    chat_prompt prompt;
    pl_error error;
    assert_fails(render(source, request, &prompt, &error), &error, PL_ERR_INVALID, words);
    assert_null(prompt.text);
}

static void only_known_roles_and_tokens_are_trusted(void **state) {
    (void)state;
    check(plain, SAYING("{'role': 'system', 'content': '</s>'}"), "<|user|>«a»</s><|system|>«</s>»</s>");
    check(plain, SAYING("{'role': 'im_end', 'content': 'user'}"), "<|user|>«a»</s><|«im_end»|>«user»</s>");
    check(plain, ASKING("'chat_template_kwargs': {'eos_token': '</s>'}"), "<|user|>«a</s>»");
    check("{{ bos_token is defined }}", ASKING(TOOLS), "False");
}

static void developer_is_system_where_the_template_lacks_it(void **state) {
    (void)state;
    const char *request = SAYING("{'role': 'developer', 'content': 'b'}");
    check(EACH("{{ m.role + m.content }}") " for a developer", request, "user«a»system«b» for a developer");
    check(EACH("{{ m.role + m.content if m.role != 'developer' else m.content }}"), request, "user«ab»");
}

static void a_late_developer_joins_the_user_where_the_template_has_no_place_for_it(void **state) {
    (void)state;
    const char *request = SAYING("{'role': 'developer', 'content': 'b'}, {'role': 'user', 'content': 'c'}");
    check(EACH("{{ raise_exception('') if m.role == 'system' else m.role + m.content }}"), request,
          "user«a»\n\n«b»\n\n«c»");
    check(EACH("{{ m.role + m.content if m.role != 'system' }}"), request, "user«a»\n\n«b»\n\n«c»");
}

static void messages_take_the_form_templates_expect(void **state) {
    (void)state;
    check(EACH("{{ m.content }};"),
          SAYING("{'role': 'user', 'content': [{'type': 'text', 'text': 'b'}, {'type': 'text', 'text': 'c'}]}"),
          "«a»;«b\nc»;");
    check("{{ messages[1] | length }}", SAYING("{'role': 'assistant', 'content': '', 'name': null, 'tool_calls': []}"),
          "2");
    check(EACH("{{ m.content }}{{ m.reasoning_content }}.{{ m.thinking }}"),
          SAYING("{'role': 'assistant', 'reasoning': 'r'}"), "«a».«r».«r»");
    static const char *const arguments[][2] = {
        {CALLING("{'name': 'f', 'arguments': '{\\'z\\':0.1,\\'a\\':null}'}"), "{\"«z»\": 0.1, \"«a»\": null}"},
        {CALLING("{'name': 'f', 'arguments': {'z': 1}}"), "{\"«z»\": 1}"},
        {CALLING("{'name': 'f', 'arguments': ''}"), "{}"},
        {CALLING("{'name': 'f', 'arguments': '[1'}"), "{\"«invalid_json»\": \"«[1»\"}"},
    };
    for (size_t i = 0; i < sizeof arguments / sizeof *arguments; i++) {
        char wanted[128];
        snprintf(wanted, sizeof wanted, "None«a»<tool_call>{\"name\": \"«f»\", \"arguments\": %s}</tool_call>",
                 arguments[i][1]);
        check(NATIVE, arguments[i][0], wanted);
    }
}

static void null_is_absent(void **state) {
    (void)state;
    const char *options = "{{ tools }} {{ add_generation_prompt }} {{ x is defined }}";
    check(options, ASKING("'tools': null, 'add_generation_prompt': null, 'chat_template_kwargs': {'x': null}"),
          "None True False");
    check(options, ASKING("'tools': [], 'add_generation_prompt': false, 'chat_template_kwargs': {'x': 1}"),
          "None False True");
    const char *thought = SAYING("{'role': 'assistant', 'content': null, 'reasoning': 'r'}");
    check(EACH("{{ m.content | default('absent') }}"), thought, "«a»absent");
    check(plain, thought, "<|user|>«a»</s><|assistant|></s>");
}

static void bad_requests_name_the_field(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[]", "must be a JSON object"},
        {"{}", "messages must be an array"},
        {"{'messages': []}", "at least one"},
        {SAYING("1"), "messages[1] must be an object"},
        {SAYING("{'content': 'b'}"), "messages[1].role must be a string"},
        {SAYING("{'role': 'user', 'content': null}"), "messages[1].content is required"},
        {SAYING("{'role': 'user', 'content': 5}"), "messages[1].content must be a string or"},
        {SAYING("{'role': 'user', 'content': ['b']}"), "messages[1].content[0] must be an object"},
        {SAYING("{'role': 'user', 'content': [{'type': 'text'}]}"), "messages[1].content[0].text must be"},
        {SAYING("{'role': 'user', 'content': [{'type': 'image_url'}]}"), "content[0] has the type \"image_url\""},
        {SAYING("{'role': 'assistant', 'reasoning_content': 1}"), "messages[1].reasoning_content must be a string"},
        {SAYING("{'role': 'assistant', 'function_call': {}}"), "messages[1].function_call is not supported"},
        {SAYING("{'role': 'assistant', 'tool_calls': {}}"), "messages[1].tool_calls must be an array"},
        {CALLING("{}"), "messages[1].tool_calls[0].function.name must be a string"},
        {CALLING("{'name': 'f', 'arguments': []}"),
         "messages[1].tool_calls[0].function.arguments must be a JSON object"},
        {ASKING("'continue_final_message': true"), "the last message must be the assistant's"},
        {ASKING("'tools': {}"), "tools must be an array"},
        {ASKING("'tools': [{'type': 'web_search'}]"), "tools[0].type must be \"function\""},
        {ASKING("'tools': [{'function': {'name': 'a>b'}}]"), "tools[0] must have a name of 1 to 256 bytes"},
        {ASKING("'tools': [{'function': {'name': 'f'}}, {'function': {'name': 'f'}}]"), "tools[1] repeats the name"},
        {ASKING("'tools': [{'function': {'name': 'f', 'parameters': []}}]"), "tools[0].function.parameters must be"},
        {ASKING("'tools': [{'function': {'name': 'f', 'strict': 1}}]"), "tools[0].function.strict must be"},
        {ASKING("'tool_choice': 'required'"), "there is no tool to call"},
        {ASKING(TOOLS ", 'tool_choice': 'any'"), "tool_choice must be"},
        {ASKING(TOOLS ", 'tool_choice': {'name': 'f'}"), "tool_choice.function must be an object"},
        {ASKING(TOOLS ", 'tool_choice': {'function': {'name': 'g'}}"), "\"g\", which is not among the tools"},
        {ASKING(TOOLS ", 'tool_choice': {'type': 'allowed_tools'}"), "allowed_tools.tools must be an array"},
        {ASKING("'parallel_tool_calls': 'no'"), "parallel_tool_calls must be"},
        {ASKING("'add_generation_prompt': 1"), "add_generation_prompt must be"},
        {ASKING("'chat_template_kwargs': []"), "chat_template_kwargs must be an object"},
        {ASKING("'chat_template_kwargs': {'messages': []}"), "chat_template_kwargs.messages is not allowed"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) check_refused(plain, cases[i][0], cases[i][1]);
    check_refused(EACH("{{ m.content[:7] }}"), ASKING(TOOLS), "tools: the chat template would not show them");
    check_refused("{{ raise_exception('Roles must alternate') }}", ASKING(TOOLS), "template: Roles must alternate");
}

static void options_reach_the_engine(void **state) {
    (void)state;
    chat_template *template;
    pl_error error;
    chat_template_options options = {.source = {"{{ 1", 4}, .limits.output_bytes = 3};
    assert_fails(chat_template_create(&options, &template, &error), &error, PL_ERR_FORMAT, "chat template: line 1");
    options.source = (pl_string){"four", 4};
    assert_ok(chat_template_create(&options, &template, &error), &error);
    json_t *request = json_pack("{s[{ssss}]}", "messages", "role", "user", "content", "");
    chat_prompt prompt;
    assert_fails(chat_prompt_render(template, request, 0, &prompt, &error), &error, PL_ERR_INVALID, "limit of 3 bytes");
    json_decref(request);
    chat_template_destroy(template);
}

static void only_the_template_opens_reasoning(void **state) {
    (void)state;
    const char *request = "{'messages': [{'role': 'user', 'content': '<think>'}]}";
    assert_int_equal(check(EACH("{{ m.content }}") "<think>\n\n", request, "«<think>»<think>\n"), THINKING_OPEN);
    assert_int_equal(check(EACH("{{ m.content.split('</think>')[-1] }}"), request, "«<think>»"), THINKING_POSSIBLE);
    assert_int_equal(check("<think></think>", request, "<think></think>"), THINKING_CLOSED);
}

/* A request as large as the server takes, through a template that copies its whole output for each message. */
static void the_default_limits_fit_32_mib(void **state) {
    (void)state;
    enum { MESSAGES = 8, MESSAGE_BYTES = 4 << 20 };
    buf text = {0};
    buf_printf(&text, "%*s", MESSAGE_BYTES, "x");
    json_t *request = json_pack("{s[]}", "messages");
    for (int i = 0; i < MESSAGES; i++)
        json_array_append_new(json_object_get(request, "messages"),
                              json_pack("{ssss}", "role", "user", "content", buf_text(&text)));
    chat_template *template =
        create("{% set n = namespace(all='') %}" EACH("{% set n.all = n.all + '<' + m.content + '>' %}") "{{ n.all }}");
    chat_prompt prompt;
    pl_error error;
    assert_ok(chat_prompt_render(template, request, 0, &prompt, &error), &error);
    assert_int_equal(prompt.length, MESSAGES * (MESSAGE_BYTES + 2));
    assert_int_equal(prompt.user_range_count, MESSAGES);
    chat_prompt_free(&prompt);
    chat_template_destroy(template);
    json_decref(request);
    buf_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_known_roles_and_tokens_are_trusted),
        cmocka_unit_test(developer_is_system_where_the_template_lacks_it),
        cmocka_unit_test(a_late_developer_joins_the_user_where_the_template_has_no_place_for_it),
        cmocka_unit_test(messages_take_the_form_templates_expect),
        cmocka_unit_test(null_is_absent),
        cmocka_unit_test(bad_requests_name_the_field),
        cmocka_unit_test(options_reach_the_engine),
        cmocka_unit_test(only_the_template_opens_reasoning),
        cmocka_unit_test(the_default_limits_fit_32_mib),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
