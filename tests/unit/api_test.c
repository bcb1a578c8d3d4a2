/* The public API, on a tiny model with real kernels. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "base/mem.h"
#include "draft/lookup/lookup.h"
#include "support/reply.h"
#include "support/test.h"
#include "support/tiny_folder.h"

#define TEXT(literal) ((pl_string){literal, sizeof(literal) - 1})
#define CHAT(content) TEXT("{\"messages\": [{\"role\": \"user\", \"content\": \"" content "\"}]}")

static const char TEMPLATE[] = "{% for m in messages %}<|turn|>{{ m.content }}<|end|>{% endfor %}<|turn|>";

static tiny_folder folder;
static pl_engine *engine;
static reply got, other;
static pl_error error;
static char notice[512];

static void keep_notice(void *user, const char *message) {
    snprintf(user, sizeof notice, "%s", message);
}

static pl_engine_options usual_options(void) {
    pl_engine_options options = PL_ENGINE_OPTIONS_INIT;
    options.model = folder.path;
    options.threads = 1;
    options.kv_tokens = 2000;
    options.chat_template = TEMPLATE;
    options.on_notice = keep_notice;
    options.user = notice;
    return options;
}

static void restart(const pl_engine_options *options) {
    pl_engine_destroy(engine);
    notice[0] = '\0';
    assert_ok(pl_engine_create(options, &engine, &error), &error);
}

static int set_up(void **state) {
    (void)state;
    folder = tiny_folder_create();
    engine = NULL;
    pl_engine_options options = usual_options();
    restart(&options);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    pl_engine_destroy(engine);
    tiny_folder_remove(&folder);
    return 0;
}

static pl_request_options text_request(pl_string text, uint32_t max_tokens) {
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.text = text;
    options.max_tokens = max_tokens;
    options.ignore_eos = options.logprobs = true;
    options.temperature = 5;
    return options;
}

static pl_request_options chat_request(pl_string chat, uint32_t max_tokens) {
    pl_request_options options = text_request((pl_string){0}, max_tokens);
    options.chat = chat;
    return options;
}

static pl_request *submit(const pl_request_options *options) {
    pl_request *request;
    assert_ok(pl_request_submit(engine, options, &request, &error), &error);
    return request;
}

static void finish(pl_request *request, reply *out) {
    memset(out, 0, sizeof *out);
    while (reply_add(out, pl_request_next(request, -1))) continue;
    pl_request_release(request);
    assert_true(out->done && reply_phases_tile(out));
}

#define assert_refused(options, status, words)                                                                         \
    assert_fails(pl_request_submit(engine, options, &(pl_request *){NULL}, &error), &error, status, words)
#define assert_not_created(options, status, words)                                                                     \
    assert_fails(pl_engine_create(options, &(pl_engine *){NULL}, &error), &error, status, words)

static void text_ids_and_a_sibling_give_one_reply_on_any_settings(void **state) {
    (void)state;
    pl_request_options options = text_request(TEXT("See you on Friday, or else on the Saturday after it."), 60);
    pl_request *first = submit(&options);
    pl_request_options again = text_request((pl_string){0}, 60);
    again.sibling = first;
    finish(submit(&again), &got);
    again.sibling = NULL;
    again.tokens = pl_request_prompt(first, &again.token_count);
    finish(submit(&again), &other);
    assert_true(reply_parts_equal(&got.output, &other.output));
    assert_int_equal(other.stats.cached_tokens, again.token_count - 1);
    finish(first, &other);
    assert_true(reply_parts_equal(&got.output, &other.output));

    pl_engine_options settings = usual_options();
    settings.threads = 2;
    settings.ubatch_size = 5;
    settings.cpu_isa = "scalar";
    settings.op_timing = true;
    restart(&settings);
    finish(submit(&options), &other);
    assert_true(reply_parts_equal(&got.output, &other.output));
    assert_true(other.stats.op_count > 0 && got.stats.op_count == 0);
    options.seed++;
    finish(submit(&options), &other);
    assert_false(reply_parts_equal(&got.output, &other.output));
}

static void text_round_trips_through_ids(void **state) {
    (void)state;
    pl_string text = TEXT("\xC3\xA9<|end|>");
    pl_token *tokens;
    size_t count, length;
    char *back;
    assert_ok(pl_tokenize(engine, text.data, text.length, PL_TOKENIZE_PARSE_SPECIAL, &tokens, &count, &error), &error);
    assert_int_equal(count, 3);
    assert_ok(pl_detokenize(engine, tokens, count, &back, &length, &error), &error);
    assert_string_equal(back, text.data);
    assert_memory_equal(pl_token_bytes(engine, tokens[0], &length), "\xC3", 1);
    assert_int_equal(length, 1);
    pl_free(tokens);
    pl_free(back);
    assert_null(pl_token_bytes(engine, TINY_VOCAB, &length));
    assert_fails(pl_detokenize(engine, &(pl_token){-1}, 1, &back, &length, &error), &error, PL_ERR_INVALID, "token -1");
}

static void a_control_token_in_a_message_stays_text_unless_trusted(void **state) {
    (void)state;
    pl_request_options options = chat_request(CHAT("<|end|>"), 0);
    char *text;
    size_t length;
    assert_ok(pl_chat_render(engine, options.chat.data, options.chat.length, &text, &length, &error), &error);
    assert_string_equal(text, "<|turn|><|end|><|end|><|turn|>");
    pl_free(text);
    finish(submit(&options), &got);
    assert_int_equal(got.stats.prompt_tokens, 3 + 7);

    pl_engine_options settings = usual_options();
    settings.trust_special_text = true;
    restart(&settings);
    finish(submit(&options), &got);
    assert_int_equal(got.stats.prompt_tokens, 3 + 1);
}

static void reasoning_is_split_from_a_chat_reply_only(void **state) {
    (void)state;
    pl_engine_options settings = usual_options();
    settings.chat_template = "{{ messages[0].content }}{# </think> #}<think>";
    restart(&settings);
    /* Each token is said once, in this order. */
    static const pl_logit_bias script[] = {
        {TINY_THINK, 5000}, {'a', 4000}, {TINY_END_THINK, 3000}, {'b', 2000}, {TINY_END, 1000}};
    pl_request_options options = chat_request(CHAT("Hi"), 10);
    options.logit_bias = script + 1;
    options.logit_bias_count = COUNT_OF(script) - 1;
    options.presence_penalty = 9000;
    options.ignore_eos = false;
    finish(submit(&options), &got);
    assert_string_equal(got.reasoning, "a");
    assert_string_equal(got.output.text, "b");
    assert_int_equal(got.stats.finish, PL_FINISH_STOP);

    settings.chat_template = "{{ messages[0].content }}{# <think></think> #}";
    restart(&settings);
    options.logit_bias = script; /* now the model opens the block itself, with a control token */
    options.logit_bias_count++;
    finish(submit(&options), &other);
    assert_string_equal(other.reasoning, "a");
    assert_string_equal(other.output.text, "b");

    options.chat = (pl_string){0};
    options.text = TEXT("<think>");
    finish(submit(&options), &got);
    assert_string_equal(got.output.text, "a</think>b");
}

static void a_missing_or_broken_template_fails_chats_only(void **state) {
    (void)state;
    pl_request_options chat = chat_request(CHAT("Hi"), 1), text = text_request(TEXT("Hi"), 1);
    pl_engine_options settings = usual_options();
    settings.chat_template = NULL;
    restart(&settings);
    assert_null(pl_engine_get_info(engine)->chat_template);
    assert_refused(&chat, PL_ERR_UNSUPPORTED, "no chat template");
    settings.chat_template = "{% if %}";
    settings.quant = "q8_0"; /* so that no notice of the default follows the template's */
    restart(&settings);
    assert_non_null(strstr(notice, "chat template"));
    assert_refused(&chat, PL_ERR_UNSUPPORTED, "line 1");
    finish(submit(&text), &got);
    assert_int_equal(got.output.count, 1);
}

static void chat_limits_come_from_the_options(void **state) {
    (void)state;
    pl_request_options chat = chat_request(CHAT("Hi"), 1);
    pl_engine_options limited[] = {usual_options(), usual_options(), usual_options(), usual_options()};
    limited[0].max_json_depth = 2;
    limited[1].max_template_steps = 2;
    limited[2].max_template_bytes = 10;
    limited[3].max_template_depth = 1;
    for (size_t i = 0; i < 3; i++) {
        restart(&limited[i]);
        assert_refused(&chat, PL_ERR_INVALID, i == 2 ? "10" : "2");
    }
    restart(&limited[3]);
    assert_int_not_equal(pl_request_submit(engine, &chat, &(pl_request *){NULL}, &error), PL_OK);
}

static void the_context_bounds_prompt_and_output(void **state) {
    (void)state;
    buf text = {0};
    while (text.length < 4 << 20) buf_puts(&text, "word word word word word word word word ");
    pl_request_options options = text_request((pl_string){text.data, TINY_CONTEXT - 3}, PL_NO_LIMIT);
    finish(submit(&options), &got);
    assert_true(got.output.count == 3 && got.stats.finish == PL_FINISH_LENGTH);
    options.text.length = TINY_CONTEXT;
    assert_refused(&options, PL_ERR_CONTEXT_LENGTH, "has 512 tokens, but the context holds 512");
    options.max_tokens = 0;
    finish(submit(&options), &got);
    options.text.length = 600;
    assert_refused(&options, PL_ERR_CONTEXT_LENGTH, "has 600 tokens, but the context holds 512");
    options.text.length = text.length;
    assert_refused(&options, PL_ERR_CONTEXT_LENGTH, "has at least");
    buf_free(&text);
}

#define assert_field_refused(words, change)                                                                            \
    do {                                                                                                               \
        pl_request_options o = text_request(TEXT("Hi"), 1);                                                            \
        change;                                                                                                        \
        assert_refused(&o, PL_ERR_INVALID, words);                                                                     \
    } while (0)

static void a_wrong_field_is_named(void **state) {
    (void)state;
    assert_field_refused("temperature", o.temperature = NAN);
    assert_field_refused("temperature", o.temperature = -0.5f);
    assert_field_refused("top_k", o.top_k = -2);
    assert_field_refused("top_p", o.top_p = 1.5f);
    assert_field_refused("min_p", o.min_p = 2);
    assert_field_refused("repeat_penalty", o.repeat_penalty = 0);
    assert_field_refused("presence_penalty", o.presence_penalty = INFINITY);
    assert_field_refused("frequency_penalty", o.frequency_penalty = NAN);
    assert_field_refused("logit_bias", o.logit_bias_count = 1);
    assert_field_refused("logit_bias", (o.logit_bias = &(pl_logit_bias){TINY_VOCAB, 1}, o.logit_bias_count = 1));
    assert_field_refused("logit_bias", (o.logit_bias = &(pl_logit_bias){1, INFINITY}, o.logit_bias_count = 1));
    assert_field_refused("stop[0]", (o.stop = &TEXT(""), o.stop_count = 1));
    assert_field_refused("stop[0]", (o.stop = &TEXT("\x80"), o.stop_count = 1));
    assert_field_refused("top_logprobs", o.top_logprobs = 1025);
    assert_field_refused("top_logprobs", (o.top_logprobs = 1, o.logprobs = false));
    assert_field_refused("t_entry_us", o.t_entry_us = INT64_MAX);
    assert_field_refused("exactly one", o.chat = CHAT("Hi"));
    assert_field_refused("exactly one", o.text = (pl_string){0});
    assert_field_refused("empty", o.text = TEXT(""));
    assert_field_refused("UTF-8", o.text = TEXT("\xFF"));
    assert_field_refused("token 262", (o.text = (pl_string){0}, o.tokens = &(pl_token){TINY_VOCAB}, o.token_count = 1));
    assert_field_refused("chat", o = chat_request(TEXT("{"), 1));
    assert_field_refused("messages", o = chat_request(TEXT("{}"), 1));
    assert_field_refused("PL_REQUEST_OPTIONS_INIT", o.size = 0);
}

static void older_and_newer_callers_work(void **state) {
    (void)state;
    pl_request_options older = text_request(TEXT("Hi"), 2);
    older.size = offsetof(pl_request_options, t_entry_us);
    older.t_entry_us = -1; /* past its end, so never read */
    older.typical_p = NAN;
    finish(submit(&older), &got);

    struct {
        pl_request_options known;
        uint64_t later;
    } newer = {text_request(TEXT("Hi"), 2), 0};
    newer.known.size = sizeof newer;
    finish(submit(&newer.known), &got);
    newer.later = 1;
    assert_refused(&newer.known, PL_ERR_UNSUPPORTED, "newer");

    pl_engine_load load[2] = {{.size = offsetof(pl_engine_load, steps), .steps = 77}, {.size = 77}};
    pl_engine_get_load(engine, load);
    assert_true(load[0].kv_tokens_cached > 0 && load[0].steps == 77);
    load[0].size = sizeof load;
    pl_engine_get_load(engine, load);
    assert_true(load[0].size == sizeof load && load[0].steps == 4 && load[1].size == 0);
}

static void sampling_defaults_are_the_models(void **state) {
    (void)state;
    tiny_folder_write(&folder, "generation_config.json", "{\"do_sample\": true, \"temperature\": 7, \"top_k\": 3}");
    pl_engine_options settings = usual_options();
    restart(&settings);
    pl_request_options options = text_request(TEXT("Hi"), 50);
    options.temperature = PL_MODEL_DEFAULT;
    finish(submit(&options), &got);
    options.temperature = 7;
    options.top_k = 3;
    options.top_p = options.repeat_penalty = 1;
    options.min_p = 0;
    finish(submit(&options), &other);
    assert_true(reply_parts_equal(&got.output, &other.output));
    options.top_k = 0;
    finish(submit(&options), &other);
    assert_false(reply_parts_equal(&got.output, &other.output));
}

static bool give_up(void *user, double share_loaded) {
    (void)user;
    (void)share_loaded;
    return false;
}

static void a_load_that_cannot_work_says_why(void **state) {
    (void)state;
    pl_engine_options wrong[6];
    for (size_t i = 0; i < COUNT_OF(wrong); i++) wrong[i] = usual_options();
    wrong[0].model = NULL;
    assert_not_created(&wrong[0], PL_ERR_INVALID, "model");
    wrong[1].model = "/no/such/model";
    assert_not_created(&wrong[1], PL_ERR_IO, "/no/such/model");
    wrong[2].kv_type = "f64";
    assert_not_created(&wrong[2], PL_ERR_INVALID, "f64");
    wrong[3].max_running = UINT32_MAX;
    assert_not_created(&wrong[3], PL_ERR_INVALID, "max_running");
    wrong[4].on_progress = give_up;
    assert_not_created(&wrong[4], PL_ERR_CANCELLED, "");
    wrong[5].size = 3;
    assert_not_created(&wrong[5], PL_ERR_INVALID, "PL_ENGINE_OPTIONS_INIT");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void drafting_options_are_checked(void **state) {
    (void)state;
    pl_engine *refused;
    pl_drafter own, hollow = PL_DRAFTER_INIT;
    const pl_drafter *list[] = {&hollow, &own, &own};
    pl_engine_options options = usual_options();
    options.draft = "sometimes";
    assert_fails(pl_engine_create(&options, &refused, &error), &error, PL_ERR_INVALID, "auto, off, lookup or model");
    options.draft = "model";
    assert_fails(pl_engine_create(&options, &refused, &error), &error, PL_ERR_INVALID, "set draft_model");
    options.drafters = list;
    options.drafter_count = 3;
    assert_fails(pl_engine_create(&options, &refused, &error), &error, PL_ERR_INVALID, "at most 2");
    options.drafter_count = 1;
    assert_fails(pl_engine_create(&options, &refused, &error), &error, PL_ERR_INVALID, "lacks name");
    assert_ok(lookup_drafter_create(&own, &error), &error);
    options.drafters = list + 1;
    own.tap_layers = &(uint32_t){99};
    own.tap_count = 1;
    assert_fails(pl_engine_create(&options, &refused, &error), &error, PL_ERR_INVALID, "taps layer 99");
    options.draft = NULL;
    assert_fails(pl_engine_create(&options, &refused, &error), &error, PL_ERR_INVALID, "two drafters are named lookup");
    lookup_drafter_destroy(&own);
}

static pl_status (*lookup_consume)(void *group, const pl_draft_update *tokens, pl_error *problem);
static float last_context[2];

static pl_status keep_context(void *group, const pl_draft_update *tokens, pl_error *problem) {
    memcpy(last_context, tokens->context[0] + (tokens->lengths[0] - 1) * tokens->context_stride, sizeof last_context);
    return lookup_consume(group, tokens, problem);
}

static void a_drafter_with_a_tap_gets_the_same_context_however_the_prompt_is_cut(void **state) {
    (void)state;
    pl_drafter own;
    assert_ok(lookup_drafter_create(&own, &error), &error);
    lookup_consume = own.consume;
    own.consume = keep_context;
    own.name = "tapping";
    own.tap_layers = &(uint32_t){0};
    own.tap_count = 1;
    pl_engine_options options = usual_options();
    options.drafters = (const pl_drafter *[]){&own};
    options.drafter_count = 1;
    float contexts[2][2];
    for (size_t i = 0; i < 2; i++) {
        options.ubatch_size = i ? 3 : 64;
        restart(&options);
        pl_request_options request = text_request(TEXT("a few tokens"), 1);
        pl_request *r = submit(&request);
        while (pl_request_next(r, -1)) continue;
        pl_request_release(r);
        memcpy(contexts[i], last_context, sizeof last_context);
    }
    assert_true(contexts[0][0] != 0 && contexts[0][0] != contexts[0][1]);
    assert_memory_equal(contexts[0], contexts[1], sizeof contexts[0]);
    options = usual_options();
    restart(&options);
    lookup_drafter_destroy(&own);
}

static void a_peer_lends_its_grammar(void **state) {
    (void)state;
    pl_request_options options = text_request(TEXT("One"), 20);
    options.grammar = TEXT("root ::= [a-c]{12}");
    options.ignore_eos = false;
    pl_request *first = submit(&options);
    options.text = TEXT("Two");
    finish(submit(&options), &other);

    options.grammar = (pl_string){0};
    options.peer = first;
    finish(submit(&options), &got);
    assert_true(reply_parts_equal(&got.output, &other.output));
    options.text = (pl_string){0};
    options.chat = TEXT("{}");
    assert_refused(&options, PL_ERR_INVALID, "peer is only for");
    pl_request_release(first);
}

/* Reads the logits of the last `count` tokens of a prompt into `rows`, and returns how many tokens were cached. */
static uint32_t read_prompt_logits(pl_request_options options, uint32_t count, float (*rows)[TINY_VOCAB]) {
    options.prompt_logits = count;
    pl_request *request = submit(&options);
    const pl_event *event;
    size_t length, position = 0, found = 0;
    const pl_token *prompt = pl_request_prompt(request, &length);
    if (!options.prompt_logprobs) position = length - count;
    for (; (event = pl_request_next(request, -1))->kind == PL_EVENT_PROMPT_TOKEN; position++) {
        assert_int_equal(event->token, prompt[position]);
        assert_true(!event->logits == (position < length - count));
        if (event->logits) memcpy(rows[found++], event->logits, sizeof *rows);
    }
    assert_true(position == length && found == count && !event->logits);
    while (event->kind != PL_EVENT_DONE) event = pl_request_next(request, -1);
    uint32_t cached = event->stats->cached_tokens;
    pl_request_release(request);
    return cached;
}

static void the_last_logits_of_a_prompt_need_only_their_own_rows(void **state) {
    (void)state;
    static float whole[5][TINY_VOCAB], resumed[3][TINY_VOCAB];
    pl_request_options options = text_request(TEXT("Forty bytes of text, which are 40 tokens"), 0);
    options.prompt_logprobs = true;
    assert_int_equal(read_prompt_logits(options, 5, whole), 0);
    options.prompt_logprobs = false;
    options.max_tokens = 2;
    assert_int_equal(read_prompt_logits(options, 3, resumed), 40 - 3 - 1);
    assert_memory_equal(whole[2], resumed, sizeof resumed);
    assert_memory_not_equal(resumed[0], resumed[1], sizeof *resumed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(text_ids_and_a_sibling_give_one_reply_on_any_settings),
        TEST(the_last_logits_of_a_prompt_need_only_their_own_rows),
        TEST(a_peer_lends_its_grammar),
        TEST(text_round_trips_through_ids),
        TEST(a_control_token_in_a_message_stays_text_unless_trusted),
        TEST(reasoning_is_split_from_a_chat_reply_only),
        TEST(a_missing_or_broken_template_fails_chats_only),
        TEST(chat_limits_come_from_the_options),
        TEST(the_context_bounds_prompt_and_output),
        TEST(a_wrong_field_is_named),
        TEST(older_and_newer_callers_work),
        TEST(sampling_defaults_are_the_models),
        TEST(a_load_that_cannot_work_says_why),
        TEST(drafting_options_are_checked),
        TEST(a_drafter_with_a_tap_gets_the_same_context_however_the_prompt_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
