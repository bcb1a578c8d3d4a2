/* Whole models through the public API: close to the CPU, exact on the device, and clear about what is lacking. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/sides.h"
#include "loader/export.h"
#include "shapes.h"
#include "support/reply.h"
#include "support/tiny_folder.h"

enum { LAYERS = 2, REQUESTS = 4, MAX_PROMPT = 300, SHARED_PREFIX = 37, OUTPUT_TOKENS = 14, LEAST_VOCAB = 1000 };

typedef struct {
    const char *shape, *type, *kv_type;
    float tolerance; /* of the prompt's logprobs, in nats */
} model_case;

static tiny_folder folder;
static char model_path[sizeof folder.path + 16], draft_path[sizeof model_path], widened_path[sizeof model_path];
static reply wanted[REQUESTS], got[REQUESTS];

static int make_folder(void **state) {
    (void)state;
    folder = tiny_folder_create();
    snprintf(model_path, sizeof model_path, "%s/model.gguf", folder.path);
    snprintf(draft_path, sizeof draft_path, "%s/draft.gguf", folder.path);
    snprintf(widened_path, sizeof widened_path, "%s/widened.gguf", folder.path);
    return 0;
}

static int remove_folder(void **state) {
    (void)state;
    tiny_folder_remove(&folder);
    return 0;
}

/* The draft model is the target's first layer, so it is right now and then. */
static pl_engine_options write_models(model_case c) {
    pl_error error;
    assert_ok(shape_write(&(shape_options){c.shape, c.type, .seed = 1, .layers = LAYERS}, model_path, &error), &error);
    assert_ok(shape_write(&(shape_options){c.shape, c.type, .seed = 1, .layers = 1}, draft_path, &error), &error);
    return (pl_engine_options){
        sizeof(pl_engine_options),        model_path,     .kv_type = c.kv_type, .kv_tokens = 2048,
        .threads = pool_threads(threads), .draft = "off", .device = "cuda"};
}

static pl_engine *start(pl_engine_options options) {
    pl_error error;
    pl_engine *engine;
    assert_ok(pl_engine_create(&options, &engine, &error), &error);
    return engine;
}

/* Prompts share a prefix, and repeat themselves so that lookup has something to propose. */
static pl_request *submit_request(pl_engine *engine, uint32_t which, bool cached, bool prompt_logprobs) {
    const uint32_t lengths[REQUESTS] = {large_sizes ? MAX_PROMPT : 70, 45, 3, 40};
    pl_token prompt[MAX_PROMPT];
    for (uint32_t i = 0; i < lengths[which]; i++)
        prompt[i] = (pl_token)test_random_below(&(uint64_t){i % 23 + (i < SHARED_PREFIX ? 0 : 100 * which)},
                                                MIN(LEAST_VOCAB, pl_engine_get_info(engine)->vocab_size));
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.tokens = prompt, options.token_count = lengths[which];
    options.max_tokens = OUTPUT_TOKENS, options.ignore_eos = true;
    options.cache_prompt = cached, options.prompt_logprobs = prompt_logprobs;
    options.seed = which, options.temperature = which ? 0.9f : 0;
    options.logprobs = which == 1, options.top_logprobs = options.logprobs ? 3 : 0;
    if (which == 2)
        options.top_k = 30, options.top_p = 0.9f, options.presence_penalty = 1, options.repeat_penalty = 1.2f;
    pl_logit_bias favourites[] = {{prompt[0], 12}, {prompt[1], 12}};
    if (which == 3) options.logit_bias = favourites, options.logit_bias_count = COUNT_OF(favourites);
    pl_error error;
    pl_request *request;
    assert_ok(pl_request_submit(engine, &options, &request, &error), &error);
    return request;
}

static void collect(pl_request *request, reply *out) {
    memset(out, 0, sizeof *out);
    while (reply_add(out, pl_request_next(request, -1))) continue;
    pl_request_release(request);
    expect(out->output.count == OUTPUT_TOKENS, "%u tokens came: %s", out->output.count, out->error.message);
}

typedef struct {
    uint32_t cached, drafted, accepted;
} tally;

static tally expect_same_replies(pl_engine *engine, const model_case *c, const char *how) {
    pl_request *requests[REQUESTS];
    tally sums = {0};
    for (uint32_t i = 0; i < REQUESTS; i++) requests[i] = submit_request(engine, i, true, false);
    for (uint32_t i = 0; i < REQUESTS; i++) {
        about("%s, %s, request %u", c->shape, how, i);
        collect(requests[i], &got[i]);
        const reply_part *a = &got[i].output, *b = &wanted[i].output;
        uint32_t at = 0;
        while (at + 1 < OUTPUT_TOKENS && a->tokens[at] == b->tokens[at] &&
               !islessgreater(a->logprobs[at], b->logprobs[at]))
            at++;
        expect(reply_parts_equal(a, b), "token %u is %d (%.8g), and alone it is %d (%.8g)", at, a->tokens[at],
               a->logprobs[at], b->tokens[at], b->logprobs[at]);
        const pl_stats *s = &got[i].stats;
        sums =
            (tally){sums.cached + s->cached_tokens, sums.drafted + s->spec_drafted, sums.accepted + s->spec_accepted};
    }
    return sums;
}

static tally check_engine(pl_engine_options options, const model_case *c, const char *how) {
    pl_engine *engine = start(options);
    tally sums = expect_same_replies(engine, c, how);
    pl_engine_destroy(engine);
    return sums;
}

/* With f32 weights the CPU does not round its activations, so the gap is the device's own. */
static void write_widened(const char *path) {
    pl_error error;
    model_source *source;
    assert_ok(source_open(model_path, &(source_options){"f32", .requantize = true}, &source, &error), &error);
    assert_ok(source_export(source, path, NULL, &error), &error);
    source_close(source);
}

static void check_against_cpu(pl_engine *engine, pl_engine_options options, const model_case *c) {
    write_widened(widened_path);
    options.device = "cpu", options.model = widened_path;
    pl_engine *reference = start(options);
    about("%s, against the CPU", c->shape);
    collect(submit_request(reference, 0, false, true), &got[0]);
    collect(submit_request(engine, 0, false, true), &got[1]);
    pl_engine_destroy(reference);
    float worst = 0;
    for (uint32_t i = 1; i < got[0].prompt.count; i++) {
        float gap = fabsf(got[0].prompt.logprobs[i] - got[1].prompt.logprobs[i]);
        worst = isnan(gap) ? INFINITY : MAX(worst, gap);
    }
    print_message("%s: logprobs are within %.4f of the CPU's\n", c->shape, worst);
    expect(got[0].prompt.count > 1 && worst <= c->tolerance, "logprobs differ by %g", worst);
    const pl_stats *s = &got[1].stats;
    expect(s->prefill_gpu_span_ms > 0 && reply_phases_tile(&got[1]), "the device's span is %g ms",
           s->prefill_gpu_span_ms);
}

static void check_model(model_case c) {
    pl_engine_options plain = write_models(c), options = plain;
    pl_engine *engine = start(plain);
    assert_string_equal(pl_engine_get_info(engine)->device, "cuda");
    check_against_cpu(engine, plain, &c);
    for (uint32_t i = 0; i < REQUESTS; i++) collect(submit_request(engine, i, false, false), &wanted[i]);
    expect_same_replies(engine, &c, "batched");
    expect(expect_same_replies(engine, &c, "cached").cached > 3 * SHARED_PREFIX, "the cache was not used");
    pl_engine_destroy(engine);

    options.ubatch_size = 7, options.draft = "lookup", options.draft_depth = 3;
    expect(check_engine(options, &c, "chunked, with lookup").drafted, "nothing was drafted");
    options = plain, options.draft = "model", options.draft_model = draft_path, options.draft_depth = 3;
    tally sums = check_engine(options, &c, "with a draft model");
    expect(sums.accepted && sums.accepted < sums.drafted, "%u of %u were accepted", sums.accepted, sums.drafted);
    options.draft = "auto", options.draft_depth = 0, options.op_timing = true;
    check_engine(options, &c, "with both drafters, timed");
    assert_expectations();
}

#define MODEL_TEST(name, ...)                                                                                          \
    static void name(void **state) {                                                                                   \
        (void)state;                                                                                                   \
        check_model((model_case){__VA_ARGS__});                                                                        \
    }
MODEL_TEST(llama, "tiny-llama", "q8_0", "q8_0", 0.1f)
MODEL_TEST(mistral, "tiny-mistral", "q4_0", "f16", 0.02f)
MODEL_TEST(qwen2, "tiny-qwen2", "q4_k_m", "f16", 0.02f)
MODEL_TEST(qwen3, "tiny-qwen3", "q4_k_m", "f16", 0.02f)
MODEL_TEST(gemma3, "tiny-gemma3", "q8_0", "f16", 0.02f)
MODEL_TEST(gpt2, "tiny-gpt2", "f16", "f16", 0.02f)

/* Two layers of it. */
static void a_published_shape(void **state) {
    (void)state;
    if (emulated) skip();
    check_model((model_case){"qwen3-4b", "q4_k_m", "f16", 0.05f});
}

static void dflash_heads(void **state) {
    (void)state;
    const model_case c = {.shape = "the tiny folder"};
    pl_engine_options options = {sizeof options, folder.path, .kv_tokens = 2048, .draft = "off", .device = "cuda"};
    pl_engine *engine = start(options);
    for (uint32_t i = 0; i < REQUESTS; i++) collect(submit_request(engine, i, false, false), &wanted[i]);
    pl_engine_destroy(engine);
    for (int has_selector = 0; has_selector < 2; has_selector++) {
        tiny_folder head = tiny_folder_create_dflash(has_selector);
        options.draft = "model", options.dflash = head.path, options.draft_depth = 4;
        tally sums = check_engine(options, &c, has_selector ? "with DFlash2" : "with DFlash");
        tiny_folder_remove(&head);
        expect(sums.drafted > REQUESTS * OUTPUT_TOKENS, "%u were drafted", sums.drafted);
    }
    assert_expectations();
}

static void experts_and_recurrence_are_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"tiny-qwen3-moe", "qwen3moe"}, {"tiny-qwen3.5", "qwen35"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        pl_error error;
        assert_ok(shape_write(&(shape_options){cases[i][0], "q8_0", .seed = 1}, model_path, &error), &error);
        pl_engine_options options = {sizeof options, model_path, .kv_tokens = 2048, .device = "cuda"};
        pl_engine *engine;
        assert_int_equal(pl_engine_create(&options, &engine, &error), PL_ERR_UNSUPPORTED);
        assert_non_null(strstr(error.message, cases[i][1]));
    }
}

static void a_step_waits_once_and_leaves_its_logits(void **state) {
    (void)state;
    if (!emulated) skip();
    pl_engine_options options = write_models((model_case){"tiny-mistral", .type = "q8_0"});
    for (uint32_t depth = 0; depth <= 2; depth += 2) {
        if (depth) options.draft = "model", options.draft_model = model_path, options.draft_depth = depth;
        pl_engine *engine = start(options);
        emulator_counts before = *emulated;
        about("depth %u", depth);
        collect(submit_request(engine, 2, false, false), &got[0]);
        pl_engine_load load = PL_ENGINE_LOAD_INIT;
        pl_engine_get_load(engine, &load);
        uint64_t waits = emulated->synchronizes - before.synchronizes;
        expect(waits <= load.steps, "%d waits in %d steps", (int)waits, (int)load.steps);
        expect(load.steps <= OUTPUT_TOKENS / (depth + 1) + 2, "%d steps", (int)load.steps);
        expect(emulated->bytes_to_host - before.bytes_to_host < load.steps * LEAST_VOCAB * sizeof(float) / 2,
               "logits were fetched");
        expect(depth || emulated->graph_launches - before.graph_launches >= OUTPUT_TOKENS / 2, "few graphs ran");
        pl_engine_destroy(engine);
    }
    assert_expectations();
}

static void check_refusal(pl_engine_options options, const char *variable, const char *value, pl_status status,
                          const char *words) {
    pl_error error;
    pl_engine *engine;
    setenv(variable, value, true);
    pl_status result = pl_engine_create(&options, &engine, &error);
    unsetenv(variable);
    assert_fails(result, &error, status, words);
}

static void a_device_that_will_not_do_is_named(void **state) {
    (void)state;
    if (!emulated) skip();
    pl_engine_options options = write_models((model_case){"tiny-qwen3", .type = "f16"});
    check_refusal(options, "CUDA_VISIBLE_DEVICES", "", PL_ERR_UNSUPPORTED, "no CUDA device");
    check_refusal(options, "CUDA_EMULATOR_ARCH", "75", PL_ERR_UNSUPPORTED, "compute capability 7.5");
    check_refusal(options, "CUDA_EMULATOR_MIB", "1", PL_ERR_MEMORY, "memory");
}

static void too_large_a_pool_is_refused_and_harms_nothing(void **state) {
    (void)state;
    pl_error error;
    backend_state_pool *kv;
    assert_fails(gpu->create_state_pool(
                     gpu, &(state_pool_shape){STATE_KV, 100, 1 << 20, .kv = {KV_F16, 8, 8, 128, false}}, &kv, &error),
                 &error, PL_ERR_MEMORY, "too little memory");
    assert_ok(
        gpu->create_state_pool(gpu, &(state_pool_shape){STATE_KV, 1, 1, .kv = {KV_F16, 8, 8, 128, false}}, &kv, &error),
        &error);
    assert_ok(gpu->wait(gpu, &error), &error);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        two_sided_test(llama),
        two_sided_test(mistral),
        two_sided_test(qwen2),
        two_sided_test(qwen3),
        two_sided_test(gemma3),
        two_sided_test(gpt2),
        two_sided_test(dflash_heads),
        two_sided_test(experts_and_recurrence_are_refused_by_name),
        two_sided_test(a_published_shape),
        two_sided_test(a_step_waits_once_and_leaves_its_logits),
        two_sided_test(a_device_that_will_not_do_is_named),
        two_sided_test(too_large_a_pool_is_refused_and_harms_nothing),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
