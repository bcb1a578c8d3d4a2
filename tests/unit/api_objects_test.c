/* Runtimes, models and engines as separate public objects, on a tiny model with real kernels. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "support/reply.h"
#include "support/test.h"
#include "support/tiny_folder.h"

static const char TEMPLATE[] = "{% for m in messages %}<|turn|>{{ m.content }}<|end|>{% endfor %}<|turn|>";
static const char CHAT[] = "{\"messages\": [{\"role\": \"user\", \"content\": \"Hi<|end|>\"}]}";

static tiny_folder folder;
static pl_error error;

static int set_up(void **state) {
    (void)state;
    folder = tiny_folder_create();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    tiny_folder_remove(&folder);
    return 0;
}

static pl_model_options model_options(void) {
    return (pl_model_options){sizeof(pl_model_options), .path = folder.path, .chat_template = TEMPLATE};
}

static pl_model *open_model(pl_model_options options) {
    pl_model *model;
    assert_ok(pl_model_open(&options, &model, &error), &error);
    return model;
}

static pl_runtime *create_runtime(uint32_t threads) {
    pl_runtime *runtime;
    assert_ok(pl_runtime_create(&(pl_runtime_options){sizeof(pl_runtime_options), threads}, &runtime, &error), &error);
    return runtime;
}

static pl_engine_options engine_options(pl_runtime *runtime, pl_model *model) {
    return (pl_engine_options){sizeof(pl_engine_options), .kv_tokens = 1024, .runtime = runtime, .opened_model = model};
}

static pl_engine *create_engine(pl_engine_options options) {
    pl_engine *engine;
    assert_ok(pl_engine_create(&options, &engine, &error), &error);
    return engine;
}

/* It asserts nothing, so any thread may call it. */
static bool chat(pl_engine *engine, uint64_t seed, reply *out) {
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.chat = (pl_string){CHAT, strlen(CHAT)};
    options.max_tokens = 40;
    options.ignore_eos = options.logprobs = true;
    options.temperature = 5;
    options.seed = seed;
    pl_request *request;
    memset(out, 0, sizeof *out);
    if (pl_request_submit(engine, &options, &request, NULL) != PL_OK) return false;
    while (reply_add(out, pl_request_next(request, -1))) continue;
    pl_request_release(request);
    return out->output.count == options.max_tokens;
}

/* The reply of an engine that is given only a path, and so shares nothing. */
static void chat_alone(const char *quant, uint64_t seed, reply *out) {
    pl_engine_options options = engine_options(NULL, NULL);
    options.model = folder.path;
    options.chat_template = TEMPLATE;
    options.quant = quant;
    options.threads = 1;
    pl_engine *engine = create_engine(options);
    assert_true(chat(engine, seed, out));
    pl_engine_destroy(engine);
}

#define assert_not_opened(options, status, words)                                                                      \
    assert_fails(pl_model_open(options, &(pl_model *){NULL}, &error), &error, status, words)
#define assert_not_created(options, status, words)                                                                     \
    assert_fails(pl_engine_create(options, &(pl_engine *){NULL}, &error), &error, status, words)

/* ---- A model without an engine ---- */

static void check_text_functions(const pl_model *model) {
    static const pl_token wanted[] = {'a', TINY_SATURDAY, TINY_END};
    static const char text[] = "a Saturday<|end|>";
    pl_token *tokens;
    size_t count, length;
    char *back;
    assert_ok(pl_model_tokenize(model, text, strlen(text), PL_TOKENIZE_PARSE_SPECIAL, &tokens, &count, &error), &error);
    assert_int_equal(count, COUNT_OF(wanted));
    assert_memory_equal(tokens, wanted, sizeof wanted);
    assert_ok(pl_model_detokenize(model, tokens, count, &back, &length, &error), &error);
    assert_string_equal(back, text);
    assert_string_equal(pl_model_token_bytes(model, TINY_ON_FRI, &length), "on Fri");
    assert_null(pl_model_token_bytes(model, TINY_VOCAB, &length));
    assert_int_equal(pl_model_get_info(model)->vocab_size, TINY_VOCAB);
    assert_int_equal(pl_model_get_info(model)->longest_token, strlen(" Saturday"));
    pl_free(tokens);
    pl_free(back);
}

static void a_model_tokenizes_and_renders_and_only_an_engine_reads_its_weights(void **state) {
    (void)state;
    pl_model *model = open_model(model_options());
    tiny_folder_write(&folder, "model.safetensors", "");
    pl_engine_options options = engine_options(NULL, model);
    assert_not_created(&options, PL_ERR_FORMAT, "model.safetensors");

    check_text_functions(model);
    char *text;
    size_t length, count;
    assert_ok(pl_model_chat_render(model, CHAT, strlen(CHAT), &text, &length, &error), &error);
    assert_string_equal(text, "<|turn|>Hi<|end|><|end|><|turn|>");
    static const pl_token wanted[] = {TINY_TURN, 'H', 'i', '<', '|', 'e', 'n', 'd', '|', '>', TINY_END, TINY_TURN};
    pl_token *tokens;
    assert_ok(pl_model_chat_tokenize(model, CHAT, strlen(CHAT), &tokens, &count, &error), &error);
    assert_int_equal(count, COUNT_OF(wanted));
    assert_memory_equal(tokens, wanted, sizeof wanted);
    pl_free(text);
    pl_free(tokens);
    pl_model_release(model);
}

static void a_model_says_what_an_engine_would_hold(void **state) {
    (void)state;
    enum { WIDTH = 32, LAYER_ROWS = 7 * WIDTH, VECTORS = 3 };
    static const struct {
        const char *name;
        pl_quant quant;
        uint32_t embedding_row_bytes, layer_row_bytes;
    } types[] = {
        {"q8_0", PL_QUANT_DEFAULT, 34, 34},
        {"f32", PL_QUANT_F32, 128, 128},
        {"f16", PL_QUANT_F16, 64, 64},
        {"bf16", PL_QUANT_BF16, 64, 64},
        {"q8_0", PL_QUANT_Q8_0, 34, 34},
        {"q8_0", PL_QUANT_Q4_0, 34, 18}, /* the embedding stays q8_0, and is most of this model */
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        pl_model_options options = model_options();
        options.quant = types[i].quant;
        pl_model *model = open_model(options);
        const pl_model_info *info = pl_model_get_info(model);
        assert_string_equal(info->architecture, "llama");
        assert_string_equal(info->weight_type, types[i].name);
        assert_string_equal(info->chat_template, TEMPLATE);
        assert_int_equal(info->parameters, (TINY_VOCAB + LAYER_ROWS + VECTORS) * WIDTH);
        assert_int_equal(info->trained_context, TINY_CONTEXT);
        assert_true(info->end_token_count == 1 && info->end_tokens[0] == TINY_END);
        assert_int_equal(info->weight_bytes, TINY_VOCAB * types[i].embedding_row_bytes +
                                                 LAYER_ROWS * types[i].layer_row_bytes + sizeof(float[VECTORS][WIDTH]));
        pl_model_release(model);
    }
}

static void a_vocabulary_opens_whatever_the_architecture_and_runs_nothing(void **state) {
    (void)state;
    tiny_folder_write(&folder, "config.json", "{\"model_type\": \"unheard_of\"}");
    tiny_folder_write(&folder, "model.safetensors", "");
    pl_model_options options = {sizeof options, .path = folder.path};
    assert_not_opened(&options, PL_ERR_UNSUPPORTED, "unheard_of");
    options.vocab_only = true;
    pl_model *model = open_model(options);
    check_text_functions(model);
    assert_null(pl_model_get_info(model)->architecture);
    assert_fails(pl_model_chat_render(model, CHAT, strlen(CHAT), &(char *){NULL}, &(size_t){0}, &error), &error,
                 PL_ERR_UNSUPPORTED, "vocab_only");
    pl_engine_options settings = engine_options(NULL, model);
    assert_not_created(&settings, PL_ERR_INVALID, "vocab_only");
    pl_model_release(model);
}

/* ---- Sharing ---- */

enum { CLIENTS = 4, SEEDS = 3, LIVES = 3 };

/* A thread that creates an engine, uses it and destroys it, a few times over. */
typedef struct {
    pl_engine_options options;
    const reply *expected; /* for each seed */
    pthread_t thread;
    reply got;
    uint32_t right;
} client;

static void *client_main(void *argument) {
    client *c = argument;
    pl_engine *engine;
    for (int life = 0; life < LIVES && pl_engine_create(&c->options, &engine, NULL) == PL_OK; life++) {
        for (uint64_t seed = 0; seed < SEEDS; seed++)
            c->right += chat(engine, seed, &c->got) && reply_parts_equal(&c->got.output, &c->expected[seed].output);
        pl_engine_destroy(engine);
    }
    return NULL;
}

static void engines_that_load_run_and_end_on_one_runtime_reply_as_they_do_alone(void **state) {
    (void)state;
    static reply expected[2][SEEDS];
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        chat_alone(NULL, seed, &expected[0][seed]);
        chat_alone("f32", seed, &expected[1][seed]);
    }
    assert_false(reply_parts_equal(&expected[0][0].output, &expected[1][0].output));

    pl_runtime *runtime = create_runtime(3);
    pl_model_options wide = model_options();
    wide.quant = PL_QUANT_F32;
    pl_model *models[] = {open_model(model_options()), open_model(wide)};
    static client clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i].options = engine_options(runtime, models[i % 2]);
        clients[i].options.draft_model = i < 2 ? NULL : folder.path;
        clients[i].expected = expected[i % 2];
        assert_int_equal(pthread_create(&clients[i].thread, NULL, client_main, &clients[i]), 0);
    }
    for (size_t i = 0; i < CLIENTS; i++) pthread_join(clients[i].thread, NULL);
    for (size_t i = 0; i < CLIENTS; i++) assert_int_equal(clients[i].right, LIVES * SEEDS);
    pl_model_release(models[0]);
    pl_model_release(models[1]);
    pl_runtime_release(runtime);
}

static uint32_t replies_during_load;

static bool chat_on_progress(void *engine, double share_loaded) {
    (void)share_loaded;
    static reply got;
    replies_during_load++;
    return chat(engine, 0, &got);
}

static void an_engine_replies_while_another_loads_on_its_runtime(void **state) {
    (void)state;
    pl_runtime *runtime = create_runtime(2);
    pl_model *model = open_model(model_options());
    pl_engine_options options = engine_options(runtime, model);
    pl_engine *running = create_engine(options);
    options.on_progress = chat_on_progress;
    options.user = running;
    pl_engine *loaded = create_engine(options);
    assert_true(replies_during_load > 1);
    assert_int_equal(pl_engine_get_info(loaded)->threads, 2);
    assert_ptr_equal(pl_engine_get_model(loaded), model);
    pl_engine_destroy(running);
    pl_engine_destroy(loaded);
    pl_model_release(model);
    pl_runtime_release(runtime);
}

static int count_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 256; fd++) {
        int copy = dup(fd);
        if (copy >= 0) count += close(copy) == 0;
    }
    return count;
}

/* What is left must work after each step. The sanitizers check that nothing leaks or is freed early. */
static void the_three_objects_may_be_given_up_in_any_order(void **state) {
    (void)state;
    static const char *const orders[] = {"rme", "rem", "mre", "mer", "erm", "emr"};
    static reply expected, got;
    chat_alone(NULL, 0, &expected);
    int descriptors = count_descriptors();
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        pl_runtime *runtime = create_runtime(2);
        pl_model *model = open_model(model_options());
        pl_engine *engine = create_engine(engine_options(runtime, model));
        for (const char *next = orders[i]; *next; next++) {
            if (*next == 'r') pl_runtime_release(runtime), runtime = NULL;
            if (*next == 'm') pl_model_release(model), model = NULL;
            if (*next == 'e') pl_engine_destroy(engine), engine = NULL;
            if (engine) assert_true(chat(engine, 0, &got) && reply_parts_equal(&got.output, &expected.output));
            if (engine) check_text_functions(pl_engine_get_model(engine));
            if (!model) continue;
            pl_engine *later = create_engine(engine_options(runtime, model));
            assert_true(chat(later, 0, &got) && reply_parts_equal(&got.output, &expected.output));
            pl_engine_destroy(later);
        }
        assert_int_equal(count_descriptors(), descriptors);
    }
    pl_runtime_release(NULL);
    pl_model_release(NULL);
}

/* ---- Wrong options ---- */

#define assert_model_refused(status, words, change)                                                                    \
    do {                                                                                                               \
        pl_model_options o = model_options();                                                                          \
        change;                                                                                                        \
        assert_not_opened(&o, status, words);                                                                          \
    } while (0)

static void wrong_options_of_a_runtime_or_a_model_are_named(void **state) {
    (void)state;
    pl_runtime *runtime;
    pl_runtime_options threads = {0};
    assert_fails(pl_runtime_create(&threads, &runtime, &error), &error, PL_ERR_INVALID, "PL_RUNTIME_OPTIONS_INIT");
    threads = (pl_runtime_options){sizeof threads, 100000};
    assert_fails(pl_runtime_create(&threads, &runtime, &error), &error, PL_ERR_INVALID, "threads");
    assert_null(runtime);

    assert_model_refused(PL_ERR_INVALID, "PL_MODEL_OPTIONS_INIT", o.size = 0);
    assert_model_refused(PL_ERR_INVALID, "path", o.path = NULL);
    assert_model_refused(PL_ERR_IO, "/no/such/model", o.path = "/no/such/model");
    assert_model_refused(PL_ERR_INVALID, "quant", o.quant = PL_QUANT_Q4_0 + 1);
    assert_model_refused(PL_ERR_INVALID, "semaphore", o.tool_format = "semaphore");
    assert_model_refused(PL_ERR_INVALID, "vocab_only", o.vocab_only = true);
}

#define assert_settled(field, value)                                                                                   \
    do {                                                                                                               \
        pl_engine_options o = engine_options(runtime, model);                                                          \
        o.field = value;                                                                                               \
        assert_not_created(&o, PL_ERR_INVALID, #field " cannot be set with");                                          \
    } while (0)

static void an_engine_refuses_a_field_that_its_runtime_or_model_has_settled(void **state) {
    (void)state;
    pl_runtime *runtime = create_runtime(1);
    pl_model *model = open_model(model_options());
    assert_settled(threads, 1);
    assert_settled(model, folder.path);
    assert_settled(quant, "f16");
    assert_settled(chat_template, TEMPLATE);
    assert_settled(tool_format, "generic");
    assert_settled(trust_special_text, true);
    assert_settled(max_json_depth, 9);
    assert_settled(max_template_depth, 9);
    assert_settled(max_template_steps, 9);
    assert_settled(max_template_bytes, 9);

    /* A refusal, even one that comes once the engine holds them, leaves both objects usable. */
    pl_engine_options options = engine_options(runtime, model);
    options.cache_disk_mb = 1;
    assert_not_created(&options, PL_ERR_INVALID, "cache_dir");
    pl_engine_destroy(create_engine(engine_options(runtime, model)));
    pl_model_release(model);
    pl_runtime_release(runtime);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_model_tokenizes_and_renders_and_only_an_engine_reads_its_weights),
        TEST(a_model_says_what_an_engine_would_hold),
        TEST(a_vocabulary_opens_whatever_the_architecture_and_runs_nothing),
        TEST(engines_that_load_run_and_end_on_one_runtime_reply_as_they_do_alone),
        TEST(an_engine_replies_while_another_loads_on_its_runtime),
        TEST(the_three_objects_may_be_given_up_in_any_order),
        TEST(wrong_options_of_a_runtime_or_a_model_are_named),
        TEST(an_engine_refuses_a_field_that_its_runtime_or_model_has_settled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
