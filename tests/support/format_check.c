#include "support/format_check.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "chat/constraint.h"
#include "chat/prompt.h"
#include "chat/reader.h"
#include "support/test.h"
#include "support/tiny_folder.h"

/* ---- Reading ---- */

typedef struct {
    reasoning_splitter splitter;
    chat_reader reader;
    buf reasoning, text, calls;
    uint32_t call_count;
} reading;

/* `stats` is NULL but for the last event. */
static void feed(reading *r, pl_string piece, const pl_stats *stats) {
    buf reasoning = {0}, content = {0};
    reasoning_feed(&r->splitter, piece, stats != NULL, &reasoning, &content);
    pl_event event = {.kind = stats ? PL_EVENT_DONE : PL_EVENT_TOKEN,
                      .text = buf_string(&content),
                      .reasoning = buf_string(&reasoning),
                      .stats = stats,
                      .stop_index = -1};
    assert_true(chat_reader_read(&r->reader, &event, stats && r->splitter.state == REASONING_INSIDE));
    buf_append(&r->reasoning, event.reasoning.data, event.reasoning.length);
    buf_append(&r->text, event.text.data, event.text.length);
    for (size_t i = 0; i < event.call_count; i++) {
        const pl_call_delta *delta = &event.calls[i];
        if (delta->name) buf_printf(&r->calls, "|%s ", delta->name);
        r->call_count += delta->name != NULL;
        assert_int_equal(delta->index, r->call_count - 1);
        buf_append(&r->calls, delta->arguments.data, delta->arguments.length);
    }
    buf_free(&reasoning);
    buf_free(&content);
}

/* Feeds up to `cut`, and then `step` bytes at a time. The outcome is for mem_free. */
static char *read_reply(const reply_shape *shape, grammar *g, const char *reply, pl_finish finish, size_t cut,
                        size_t step) {
    reading r = {.splitter = reply_splitter(shape), .reader = chat_reader_start(shape, g)};
    feed(&r, (pl_string){reply, cut}, NULL);
    for (size_t at = cut, length = strlen(reply); at < length; at += step)
        feed(&r, (pl_string){reply + at, MIN(step, length - at)}, NULL);
    feed(&r, text_from(""), &(pl_stats){.finish = finish});
    buf_printf(&r.reasoning, "|%s%s", buf_text(&r.text), buf_text(&r.calls));
    reasoning_free(&r.splitter);
    chat_reader_free(&r.reader);
    buf_free(&r.text);
    buf_free(&r.calls);
    return buf_take(&r.reasoning);
}

void assert_read_as(const reply_shape *shape, grammar *g, const char *reply, pl_finish finish, const char *outcome) {
    size_t length = strlen(reply), steps[] = {1, 7, length};
    for (size_t cut = 0; cut <= length; cut++)
        for (size_t k = cut > 0; k < COUNT_OF(steps); k++) {
            char *got = read_reply(shape, g, reply, finish, cut, steps[k]);
            if (strcmp(got, outcome) != 0)
                fail_msg("cut at %zu, %s\nreads as %s\nand not  %s", cut, reply, got, outcome);
            mem_free(got);
        }
}

/* ---- A format under test ---- */

static const char tools_text[] =
    "[{\"function\": {\"name\": \"fg\"}}, {\"function\": {\"name\": \"f\", \"parameters\": {\"required\": [\"n\"], "
    "\"properties\": {\"n\": {\"type\": \"integer\", \"maximum\": 9}, \"s\": {\"type\": \"string\"}, \"b\": {\"type\": "
    "\"boolean\"}, \"m\": {\"type\": [\"string\", \"null\"]}, \"o\": {\"type\": \"object\"}}}}}]";

/* It knows no tools, so that past calls are written for it. The last of them ends the prompt. */
static const char template_text[] =
    "{# <think> #}{% for m in messages %}{{ 'REPLY' if loop.last else ';' }}{{ m.content }}{% endfor %}";

typedef struct {
    chat_template *template;
    tokenizer *tokenizer;
    grammar_vocab *vocab;
} rig;

static rig rig_create(const format_test *test, bool with_controls) {
    rig r = {0};
    pl_error error;
    chat_template_options options = {.source = text_from(template_text)};
    assert_ok(format_find(test->format, &options.format, &error), &error);
    assert_ok(chat_template_create(&options, &r.template, &error), &error);
    const char *added[COUNT_OF(test->controls) + 1] = {"<the end>"};
    size_t count = 1;
    for (; with_controls && test->controls[count - 1]; count++) added[count] = test->controls[count - 1];
    tiny_folder folder = tiny_folder_create();
    tiny_folder_write_tokenizer(&folder, added, count, count);
    assert_ok(tokenizer_from_folder(folder.path, &r.tokenizer, &error), &error);
    tiny_folder_remove(&folder);
    assert_ok(grammar_vocab_create(r.tokenizer, TINY_END + (uint32_t)count, &(pl_token){TINY_END}, 1, &r.vocab, &error),
              &error);
    return r;
}

static void rig_destroy(rig *r) {
    grammar_vocab_destroy(r->vocab);
    tokenizer_destroy(r->tokenizer);
    chat_template_destroy(r->template);
}

/* Takes over `calls`, the assistant's past ones, which may be NULL. */
static grammar *prepare(const rig *r, const char *choice, json_t *calls, chat_prompt *prompt) {
    json_t *chat = json_pack("{s[{ssss}{ssso*}]soss}", "messages", "role", "user", "content", "Go", "role", "assistant",
                             "tool_calls", calls, "tools", json_loads(tools_text, 0, NULL), "tool_choice", choice);
    grammar *g;
    pl_error error;
    assert_ok(chat_prompt_render(r->template, chat, 0, prompt, &error), &error);
    prompt->shape.thinking = THINKING_POSSIBLE;
    prompt->shape.keeps_space = false;
    assert_ok(chat_constraint_compile(&prompt->shape, &(content_rule){0}, PL_NO_LIMIT, r->vocab, &g, &error), &error);
    json_decref(chat);
    return g;
}

static void check_example(const rig *r, const format_example *e) {
    static const char *const choices[] = {"auto", "required", "none"};
    const char *text = e->outcome ? strchr(e->outcome, '|') + 1 : "", *calls = strchr(text, '|');
    const bool allowed[] = {e->outcome != NULL, calls == text, e->outcome && !calls};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        chat_prompt prompt;
        grammar *g = prepare(r, choices[i], NULL, &prompt);
        if (grammar_accepts(g, e->reply, strlen(e->reply)) != allowed[i])
            fail_msg("tool_choice %s %s %s", choices[i], allowed[i] ? "refuses" : "allows", e->reply);
        if (i == 0 && e->outcome) assert_read_as(&prompt.shape, g, e->reply, PL_FINISH_STOP, e->outcome);
        grammar_release(g);
        chat_prompt_free(&prompt);
    }
}

/* What is written for a past call must be a reply that the model could have given, with the same arguments. */
static void check_writer(const rig *r) {
    json_t *arguments =
        json_pack("{sssisbsns{s[fsn]}}", "s", "é \"a\"\n'b'\\", "n", -3, "b", true, "m", "o", "k", 0.1, "x");
    chat_prompt prompt;
    grammar *g =
        prepare(r, "required", json_pack("[{s{sssO}}]", "function", "name", "f", "arguments", arguments), &prompt);
    const char *reply = strstr(prompt.text, "REPLY") + strlen("REPLY");
    if (!grammar_accepts(g, reply, strlen(reply))) fail_msg("the grammar refuses %s", reply);
    char *outcome = read_reply(&prompt.shape, g, reply, PL_FINISH_STOP, 0, 1);
    assert_memory_equal(outcome, "||f ", 4);
    json_t *read = json_loads(outcome + 4, 0, NULL);
    if (!json_equal(read, arguments)) fail_msg("%s reads as %s", reply, outcome);
    json_decref(read);
    json_decref(arguments);
    mem_free(outcome);
    grammar_release(g);
    chat_prompt_free(&prompt);
}

/* The engine passes on a control token's text only if a marker holds it. */
static void check_controls_are_shown(const rig *r, const format_test *test) {
    chat_prompt prompt;
    grammar_release(prepare(r, "auto", NULL, &prompt));
    buf markers = {0};
    reply_list_markers(&prompt.shape, &markers);
    for (const char *const *control = test->controls; *control; control++)
        if (!strstr(buf_text(&markers), *control)) fail_msg("no marker holds %s", *control);
    buf_free(&markers);
    chat_prompt_free(&prompt);
}

static void check_format(void **state) {
    const format_test *test = *state;
    for (int with_controls = 0; with_controls < 2; with_controls++) {
        rig r = rig_create(test, with_controls);
        for (const format_example *e = test->examples; e->reply; e++) check_example(&r, e);
        check_writer(&r);
        check_controls_are_shown(&r, test);
        rig_destroy(&r);
    }
}

int format_check(const format_test *tests, size_t count) {
    int failures = 0;
    for (const format_test *test = tests; test < tests + count; test++) {
        const struct CMUnitTest one[] = {
            {.name = test->format, .test_func = check_format, .initial_state = (void *)test}};
        failures += cmocka_run_group_tests(one, NULL, NULL);
    }
    return failures;
}
