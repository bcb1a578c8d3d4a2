#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "markup/reasoning.h"
#include "support/test.h"

static const reasoning_markers THINK = {.open = "<think>", .close = "</think>"};

typedef struct {
    bool enabled, open;
    const char *reply, *reasoning, *content;
} example;

static const example examples[] = {
    {true, false, "<think>\nOne.\n\nTwo é.\n</think>\n\nYes. ", "One.\n\nTwo é.", "Yes. "},
    {true, false, " \n<think></think>a", "", "a"},
    {true, false, "<think> \n </think> \n", "", ""},
    {true, true, "\na < b </thin k> <think> <</think>c</think><think>", "a < b </thin k> <think> <",
     "c</think><think>"},
    {true, true, "cut short \n</thi", "cut short \n</thi", ""},
    {true, false, "<think>never closed", "never closed", ""},
    {true, false, " <thinker>a</think>", "", " <thinker>a</think>"},
    {true, false, "Use <think>a</think>", "", "Use <think>a</think>"},
    {true, false, "\n<thi", "", "\n<thi"},
    {true, false, "", "", ""},
    {false, false, "<think>a</think>b", "", "<think>a</think>b"},
};

/* Feeds up to `first`, then up to `second`, then the rest `step` bytes at a time. */
static void check(const example *e, size_t first, size_t second, size_t step) {
    reasoning_splitter splitter =
        reasoning_start(e->enabled ? THINK : (reasoning_markers){0}, e->open ? THINKING_OPEN : THINKING_POSSIBLE);
    buf reasoning = {0}, content = {0};
    reasoning_feed(&splitter, (pl_string){e->reply, first}, false, &reasoning, &content);
    reasoning_feed(&splitter, (pl_string){e->reply + first, second - first}, false, &reasoning, &content);
    for (size_t at = second, length = strlen(e->reply); at < length; at += step)
        reasoning_feed(&splitter, (pl_string){e->reply + at, MIN(step, length - at)}, false, &reasoning, &content);
    reasoning_feed(&splitter, text_from(""), true, &reasoning, &content);
    assert_string_equal(buf_text(&reasoning), e->reasoning);
    assert_string_equal(buf_text(&content), e->content);
    reasoning_free(&splitter);
    buf_free(&reasoning);
    buf_free(&content);
}

static void every_cut_gives_the_same_result(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        size_t length = strlen(examples[i].reply);
        check(&examples[i], 0, 0, 1);
        for (size_t first = 0; first <= length; first++)
            for (size_t second = first; second <= length; second++) check(&examples[i], first, second, length);
    }
}

static void text_is_passed_on_once_it_is_certain(void **state) {
    (void)state;
    static const char *const steps[][3] = {
        {"<think>a", "a", ""}, {" <", "a", ""}, {"b\n</", "a <b", ""}, {"think>\n", "a <b", ""}, {"c <", "a <b", "c <"},
    };
    reasoning_splitter splitter = reasoning_start(THINK, THINKING_POSSIBLE);
    buf sides[2] = {0};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        reasoning_feed(&splitter, text_from(steps[i][0]), false, &sides[0], &sides[1]);
        for (size_t side = 0; side < 2; side++) assert_string_equal(buf_text(&sides[side]), steps[i][1 + side]);
    }
    reasoning_free(&splitter);
    for (size_t side = 0; side < 2; side++) buf_free(&sides[side]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cut_gives_the_same_result),
        cmocka_unit_test(text_is_passed_on_once_it_is_certain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
