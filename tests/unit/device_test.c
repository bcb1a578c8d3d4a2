/* The engine on a backend that picks, without a GPU: the CPU's arithmetic behind a mock device. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "api/engine.h"
#include "backend/cpu/cpu.h"
#include "base/file.h"
#include "base/mem.h"
#include "draft/lookup/lookup.h"
#include "options/request.h"
#include "shapes.h"
#include "support/deferred_backend.h"
#include "support/reply.h"
#include "support/test.h"
#include "support/tiny_folder.h"

enum { REQUESTS = 6, TOKENS = 70, MIB = 1 << 20 };

static tiny_folder folder, cousin; /* the second is a draft model that is often right */
static pl_engine *engine;
static device_probe probe;
static reply wanted[REQUESTS], got[REQUESTS];
static pl_error error;

static pl_status open_mock(const char *name, const kernels *table, pool *threads, backend **out, pl_error *problem) {
    (void)name;
    TRY(cpu_backend_create(table, threads, out, problem));
    *out = deferred_backend_wrap_picking(*out, &probe);
    return PL_OK;
}

static pl_engine_options options_with(const char *draft, const char *draft_model, uint32_t depth) {
    return (pl_engine_options){sizeof(pl_engine_options),
                               folder.path,
                               .quant = "f32",
                               .threads = 1,
                               .kv_tokens = 2048,
                               .draft = draft,
                               .draft_model = draft_model,
                               .draft_depth = depth};
}

static void stop_engine(void) {
    pl_engine_destroy(engine);
    engine = NULL;
    probe = (device_probe){TINY_VOCAB, .free_bytes = 100 * MIB};
}

/* The counts leave out the start-up check. */
static void start_on_device(pl_engine_options options) {
    stop_engine();
    assert_ok(engine_create_on(&options, open_mock, &engine, &error), &error);
    probe.waits = probe.rows_read = 0;
}

/* Greedy and sampled, with every kind of history. Prompts span pages, and share a start. */
static pl_request_options request_number(uint32_t i, bool logprobs) {
    static const char text[] =
        "See you on Friday, or else on the Saturday after it. See you on Friday, or else not at all.";
    static const pl_logit_bias bias[] = {{'e', 3}, {'x', -INFINITY}};
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.text = (pl_string){text, sizeof text - 1 - 9 * (size_t)i};
    options.max_tokens = TOKENS - i;
    options.ignore_eos = true;
    options.seed = i;
    options.temperature = i % 3 ? 2.0f * (float)i : 0;
    options.top_k = i == 1 ? 5 : 0;
    options.min_p = 0;
    options.repeat_penalty = i >= 3 ? 1.5f : 1;
    options.repeat_last_n = 7;
    options.frequency_penalty = i == 2 || i == 3 ? 0.7f : 0;
    options.logit_bias = bias;
    options.logit_bias_count = i % 2 ? COUNT_OF(bias) : 0;
    options.logprobs = logprobs && i % 2;
    options.top_logprobs = options.logprobs ? 3 : 0;
    options.prompt_logprobs = logprobs && i == 1;
    return options;
}

static void run_together(const pl_request_options *options, uint32_t count, reply *out) {
    pl_request *requests[REQUESTS];
    for (uint32_t i = 0; i < count; i++)
        assert_ok(pl_request_submit(engine, &options[i], &requests[i], &error), &error);
    for (uint32_t i = 0; i < count; i++) {
        memset(&out[i], 0, sizeof *out);
        while (reply_add(&out[i], pl_request_next(requests[i], -1))) continue;
        pl_request_release(requests[i]);
        assert_true(out[i].done && reply_phases_tile(&out[i]));
    }
}

static void run_all(bool logprobs, reply *out) {
    pl_request_options options[REQUESTS];
    for (uint32_t i = 0; i < REQUESTS; i++) options[i] = request_number(i, logprobs);
    run_together(options, REQUESTS, out);
}

static pl_stats run_one(pl_request_options options) {
    run_together(&options, 1, got);
    return got->stats;
}

static void run_on_the_cpu(bool logprobs) {
    stop_engine();
    pl_engine_options options = options_with("off", NULL, 0);
    assert_ok(pl_engine_create(&options, &engine, &error), &error);
    run_all(logprobs, wanted);
}

/* Returns the sums of spec_drafted and spec_accepted. */
static pl_stats assert_replies_are_the_cpu_s(bool logprobs) {
    pl_stats sum = {0};
    run_all(logprobs, got);
    for (uint32_t i = 0; i < REQUESTS; i++) {
        assert_int_equal(got[i].output.count, TOKENS - i);
        assert_true(reply_parts_equal(&got[i].output, &wanted[i].output));
        assert_true(reply_parts_equal(&got[i].prompt, &wanted[i].prompt));
        sum.spec_drafted += got[i].stats.spec_drafted;
        sum.spec_accepted += got[i].stats.spec_accepted;
    }
    return sum;
}

static uint64_t steps(void) {
    pl_engine_load load = PL_ENGINE_LOAD_INIT;
    pl_engine_get_load(engine, &load);
    return load.steps;
}

static int set_up(void **state) {
    (void)state;
    folder = tiny_folder_create();
    cousin = tiny_folder_create();
    char config[512];
    snprintf(config, sizeof config,
             "{\"model_type\": \"llama\", \"architectures\": [\"LlamaForCausalLM\"], \"num_hidden_layers\": 1,"
             "\"hidden_size\": 32, \"intermediate_size\": 32, \"num_attention_heads\": 1, \"rope_theta\": 9000,"
             "\"tie_word_embeddings\": true, \"vocab_size\": %d, \"max_position_embeddings\": %d}",
             TINY_VOCAB, TINY_CONTEXT);
    tiny_folder_write(&cousin, "config.json", config);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    stop_engine();
    tiny_folder_remove(&folder);
    tiny_folder_remove(&cousin);
    return 0;
}

/* ---- Steps ---- */

static void every_drafter_gives_the_cpu_s_replies_with_one_wait_a_step(void **state) {
    (void)state;
    const pl_engine_options settings[] = {
        options_with("off", NULL, 0),          options_with("lookup", NULL, 0),
        options_with("lookup", NULL, 5),       options_with("model", cousin.path, 0),
        options_with("model", cousin.path, 4), options_with("auto", cousin.path, 0),
        options_with("auto", cousin.path, 32),
    };
    for (int logprobs = 0; logprobs < 2; logprobs++) {
        run_on_the_cpu(logprobs);
        for (size_t i = 0; i < 2 * COUNT_OF(settings); i++) {
            pl_engine_options options = settings[i / 2];
            if (i % 2) { /* chunks, preemptions and catching up */
                options.ubatch_size = 9;
                options.max_running = 3;
                options.kv_tokens = 10 * PAGE_TOKENS;
            }
            start_on_device(options);
            pl_stats sum = assert_replies_are_the_cpu_s(logprobs);
            if (options.draft_depth) assert_in_range(sum.spec_accepted, 1, sum.spec_drafted - 1);
            assert_int_equal(probe.waits, steps());
            assert_int_equal(probe.pages_moved, 0);
            uint64_t scored = logprobs ? got[1].prompt.count - 1 : 0;
            for (uint32_t r = 1; logprobs && r < REQUESTS; r += 2) scored += got[r].output.count;
            assert_int_equal(probe.rows_read, scored);
        }
    }
}

static void run_with(const option_spec *option, double value, reply *out) {
    pl_request_options options[REQUESTS];
    for (uint32_t i = 0; i < REQUESTS; i++) {
        options[i] = request_number(i, false);
        options[i].dry_allowed_length = 1;
        option_set(option, &options[i], value);
    }
    run_together(options, REQUESTS, out);
}

/* Tries every sampler that the table does not mark as the device's. */
static void rows_with_a_sampler_that_the_device_lacks_are_chosen_on_the_host(void **state) {
    (void)state;
    const pl_engine_options settings[] = {options_with("off", NULL, 0), options_with("auto", cousin.path, 4)};
    uint32_t tried = 0;
    FOR_EACH_REQUEST_OPTION(option) {
        if (!option->sampler || option->on_device) continue;
        double on = option->off == 0 ? MIN(4, option->max / 2) : option->off / 2;
        tried++;
        run_on_the_cpu(false);
        run_with(option, option->off, got);
        run_with(option, on, wanted);
        uint32_t changed = 0;
        for (uint32_t r = 0; r < REQUESTS; r++) changed += !reply_parts_equal(&got[r].output, &wanted[r].output);
        assert_true(changed);
        for (size_t i = 0; i < COUNT_OF(settings); i++) {
            start_on_device(settings[i]);
            run_with(option, on, got);
            for (uint32_t r = 0; r < REQUESTS; r++) assert_true(reply_parts_equal(&got[r].output, &wanted[r].output));
        }
    }
    assert_true(tried);
}

static void run_constrained(bool logprobs, reply *out) {
    static const char schema[] = "{\"type\": \"array\", \"minItems\": 3, \"items\": {\"type\": \"object\", "
                                 "\"required\": [\"day\"], \"properties\": {\"day\": {\"pattern\": \"^[a-e]{6}$\", "
                                 "\"type\": \"string\"}}}}";
    static const char prediction[] = "[{\"day\": \"eeeeee\"}, {\"day\": \"eeeeee\"}]";
    pl_request_options options[REQUESTS];
    for (uint32_t i = 0; i < REQUESTS; i++) {
        options[i] = request_number(i, logprobs);
        if (i != 2) options[i].json_schema = (pl_string){schema, sizeof schema - 1};
        if (i >= 2) options[i].prediction = (pl_string){prediction, sizeof prediction - 1};
    }
    run_together(options, REQUESTS, out);
}

/* The device knows no mask, and neither do the proposals that stay on it. */
static void constrained_rows_are_chosen_on_the_host(void **state) {
    (void)state;
    const pl_engine_options settings[] = {
        options_with("off", NULL, 0),          options_with("lookup", NULL, 5),
        options_with("model", folder.path, 4), options_with("auto", cousin.path, 0),
        options_with("auto", cousin.path, 32),
    };
    for (int logprobs = 0; logprobs < 2; logprobs++) {
        stop_engine();
        pl_engine_options options = settings[0];
        options.fill = "off";
        assert_ok(pl_engine_create(&options, &engine, &error), &error);
        run_constrained(logprobs, wanted);
        assert_int_equal(wanted[0].output.text[strspn(wanted[0].output.text, " \t\r\n")], '[');
        for (size_t i = 0; i < 2 * COUNT_OF(settings); i++) {
            options = settings[i / 2];
            options.fill = i % 2 ? "on" : "off";
            start_on_device(options);
            run_constrained(logprobs, got);
            for (uint32_t r = 0; r < REQUESTS; r++) assert_true(reply_parts_equal(&got[r].output, &wanted[r].output));
            assert_int_equal(probe.waits, steps());
            assert_true(probe.rows_read > 0);
        }
    }
}

static void a_twin_is_always_right_and_computes_no_position_twice(void **state) {
    (void)state;
    for (uint32_t i = 0; i < REQUESTS; i++) {
        start_on_device(options_with("model", folder.path, 4));
        pl_stats stats = run_one(request_number(i, false));
        assert_true(stats.spec_drafted > TOKENS / 2);
        assert_int_equal(stats.spec_accepted, stats.spec_drafted);
        assert_int_equal(probe.flushes, 1 + stats.spec_drafted);
        assert_true(probe.flushed_rows < stats.prompt_tokens + stats.generated_tokens);
    }
}

static void a_failed_pass_is_run_again_without_the_queued_drafts(void **state) {
    (void)state;
    run_on_the_cpu(false);
    start_on_device(options_with("auto", cousin.path, 3));
    probe.fail_every = 3;
    assert_replies_are_the_cpu_s(false);
    assert_true(probe.failures > 0);
}

static void a_pick_with_no_token_left_fails_its_request_alone(void **state) {
    (void)state;
    pl_logit_bias bans[TINY_VOCAB];
    for (pl_token i = 0; i < TINY_VOCAB; i++) bans[i] = (pl_logit_bias){i, i == TINY_END ? 0 : -INFINITY};
    pl_request_options options[] = {request_number(0, false), request_number(1, false)};
    options[0].logit_bias = bans;
    options[0].logit_bias_count = TINY_VOCAB;
    start_on_device(options_with("off", NULL, 0));
    run_together(options, 2, got);
    assert_fails(got[0].error.status, &got[0].error, PL_ERR_INVALID, "leave no token");
    assert_int_equal(got[1].stats.finish, PL_FINISH_LENGTH);
}

/* ---- Heads ---- */

static void a_head_gives_the_cpu_s_replies_beside_other_drafters(void **state) {
    (void)state;
    run_on_the_cpu(true);
    for (int i = 0; i < 8; i++) {
        tiny_folder head = tiny_folder_create_dflash(i & 1);
        pl_engine_options options = i & 2 ? options_with("auto", cousin.path, 0) : options_with("model", NULL, 4);
        options.dflash = head.path;
        if (i & 4) {
            options.ubatch_size = 9;
            options.kv_tokens = 10 * PAGE_TOKENS;
        }
        start_on_device(options);
        tiny_folder_remove(&head);
        pl_stats sum = assert_replies_are_the_cpu_s(true);
        if (options.draft_depth) assert_true(sum.spec_drafted > REQUESTS * TOKENS && probe.pages_moved > 0);
    }
}

static void a_block_is_queued_and_only_its_checkpoints_wait(void **state) {
    (void)state;
    tiny_folder head = tiny_folder_create_dflash(false);
    pl_engine_options options = options_with("model", NULL, 4);
    options.dflash = head.path;
    start_on_device(options);
    tiny_folder_remove(&head);
    assert_true(run_one(request_number(0, false)).spec_drafted > TOKENS);
    assert_int_equal(probe.waits, steps() + 2 * probe.pages_moved);
}

static bool supports_only_causal_attention(const backend *self, const backend_op *op) {
    (void)self;
    return op->kind != OP_ATTEND || !op->attend.sees_ahead;
}

static pl_status open_mock_without_heads(const char *name, const kernels *table, pool *threads, backend **out,
                                         pl_error *problem) {
    TRY(open_mock(name, table, threads, out, problem));
    (*out)->supports = supports_only_causal_attention;
    return PL_OK;
}

static void a_backend_without_heads_refuses_one(void **state) {
    (void)state;
    stop_engine();
    tiny_folder head = tiny_folder_create_dflash(true);
    pl_engine_options options = options_with("auto", NULL, 0);
    options.dflash = head.path;
    pl_status status = engine_create_on(&options, open_mock_without_heads, &engine, &error);
    tiny_folder_remove(&head);
    assert_fails(status, &error, PL_ERR_UNSUPPORTED, "the DFlash head: the mock backend cannot run dflash");
}

/* ---- A program's own drafter: lookup, with its members wrapped ---- */

static pl_drafter lookup;
static uint64_t candidates_hash, buffers_taken;

static pl_status hash_candidates(void *group, const pl_draft_update *kept, pl_error *problem) {
    const pl_draft_verified *verified = kept->verified[0];
    for (size_t i = 0; i < kept->verified_counts[0] * sizeof *verified; i++)
        candidates_hash = candidates_hash * 31 + ((const uint8_t *)verified)[i];
    return lookup.commit(group, kept, problem);
}

/* Stands in for a kernel, which now and then writes an id that is none. */
static pl_status draft_into_slots(void *group, const pl_draft_round *round, const pl_draft_buffer *buffer,
                                  pl_error *problem) {
    if (strcmp(buffer->device, "mock") != 0 || buffer->stream != &probe) return PL_ERR_UNSUPPORTED;
    pl_draft_buffer revealed = {sizeof revealed, "cpu", .memory = deferred_backend_reveal(buffer->memory)};
    TRY(lookup.draft_device(group, round, &revealed, problem));
    if (++buffers_taken % 4 == 0)
        ((pl_token *)revealed.memory)[buffers_taken % 3] = buffers_taken % 8 ? -2 : TINY_VOCAB;
    return PL_OK;
}

static pl_engine_options options_with_own(pl_drafter *own, uint32_t depth) {
    static const pl_drafter *list[1];
    stop_engine();
    lookup_drafter_destroy(&lookup);
    assert_ok(lookup_drafter_create(&lookup, &error), &error);
    *own = lookup;
    list[0] = own;
    pl_engine_options options = options_with("model", NULL, depth);
    options.drafters = list;
    options.drafter_count = 1;
    return options;
}

static void picked_candidates_are_the_host_s(void **state) {
    (void)state;
    uint64_t hashes[2];
    for (int on_device = 0; on_device < 2; on_device++) {
        pl_drafter own;
        pl_engine_options options = options_with_own(&own, 4);
        own.commit = hash_candidates;
        assert_ok(on_device ? engine_create_on(&options, open_mock, &engine, &error)
                            : pl_engine_create(&options, &engine, &error),
                  &error);
        candidates_hash = 0;
        run_one(request_number(3, false));
        hashes[on_device] = candidates_hash;
        stop_engine();
    }
    lookup_drafter_destroy(&lookup);
    assert_true(hashes[0] && hashes[0] == hashes[1]);
}

static void a_program_s_drafter_gets_the_stream_and_may_write_bad_ids(void **state) {
    (void)state;
    run_on_the_cpu(false);
    for (uint32_t depth = 0; depth <= 4; depth += 4) {
        pl_drafter own;
        pl_engine_options options = options_with_own(&own, depth);
        own.draft_device = draft_into_slots;
        buffers_taken = 0;
        start_on_device(options);
        pl_stats sum = assert_replies_are_the_cpu_s(false);
        assert_true(buffers_taken > 0 && (!depth || sum.spec_accepted > 0));
        assert_int_equal(probe.waits, steps());
        stop_engine();
    }
    lookup_drafter_destroy(&lookup);
}

/* ---- Time ---- */

static int64_t clock_ns;

static int64_t made_up_now_ns(void) {
    return clock_ns;
}

/* Decodes with a twin whose pass costs this share of the target's, and returns the speed over plain decoding. */
static double speed_up_with_twin(double share) {
    enum { PASS_NS = 1000000, LONG_REPLY = 400 };
    start_on_device(options_with("model", folder.path, 0));
    engine_destroy(engine->core);
    engine_config config = {engine->runner,
                            &kernels_available(0)->vocab,
                            engine->runtime->threads,
                            &engine->runtime->lock,
                            engine->model->tokenizer,
                            .max_running = engine->info.max_running,
                            .ubatch_size = engine->info.ubatch_size,
                            .speculation = engine->drafters.config};
    config.speculation.now_ns = made_up_now_ns;
    assert_ok(engine_create(&config, &engine->core, &error), &error);
    clock_ns = 0;
    probe.clock_ns = &clock_ns;
    probe.awaited_pass_ns = PASS_NS;
    probe.flushed_pass_ns = (int64_t)(share * PASS_NS);
    pl_request_options options = request_number(5, false);
    options.max_tokens = LONG_REPLY;
    assert_int_equal(run_one(options).generated_tokens, LONG_REPLY);
    assert_int_equal(probe.waits, steps());
    return (double)LONG_REPLY * PASS_NS / (double)clock_ns;
}

static void depth_control_learns_what_queued_drafts_cost(void **state) {
    (void)state;
    assert_true(speed_up_with_twin(0.1) > 4);
    assert_true(speed_up_with_twin(3) > 0.95);
}

static void the_span_covers_prompt_passes_alone_and_lies_inside_the_prefill(void **state) {
    (void)state;
    pl_engine_options options = options_with("auto", cousin.path, 3);
    options.ubatch_size = 40;
    start_on_device(options);
    pl_stats stats = run_one(request_number(0, false));
    assert_true(stats.prefill_gpu_span_ms > 0 && stats.prefill_gpu_span_ms <= stats.prefill_wall_ms);
    assert_int_equal(probe.timed_passes, ceil_div(stats.prompt_tokens, 40));
    assert_int_equal(stats.op_count, 0);
}

static void op_times_add_up_to_busy_and_with_idle_to_the_span(void **state) {
    (void)state;
    run_on_the_cpu(true);
    assert_true(wanted[0].stats.prefill_gpu_span_ms == -1);
    pl_engine_options options = options_with("auto", cousin.path, 3);
    options.ubatch_size = 40;
    options.op_timing = options.phase_timing = true;
    start_on_device(options);
    assert_replies_are_the_cpu_s(true);

    pl_request_options cold = request_number(0, false);
    cold.cache_prompt = false;
    pl_request *request;
    assert_ok(pl_request_submit(engine, &cold, &request, &error), &error);
    const pl_event *event;
    while ((event = pl_request_next(request, -1))->kind != PL_EVENT_DONE) continue;
    const pl_stats *stats = event->stats;
    const pl_op_time *busy = stats->ops + stats->op_count - 2, *idle = busy + 1;
    assert_string_equal(busy[-1].name, "pick");
    assert_string_equal(busy->name, "gpu_busy");
    assert_string_equal(idle->name, "gpu_idle");
    double sum = 0;
    for (const pl_op_time *op = stats->ops; op < busy; sum += op++->ms) assert_true(op->ms > 0);
    assert_true(fabs(sum - busy->ms) < 1e-6 && fabs(sum + idle->ms - stats->prefill_gpu_span_ms) < 1e-6);
    assert_true(idle->ms > 0 && stats->prefill_gpu_span_ms <= stats->prefill_wall_ms);
    pl_request_release(request);
}

/* ---- Starting ---- */

static void wrong_numbers_are_refused_with_the_figure(void **state) {
    (void)state;
    pl_engine_options options = options_with("off", NULL, 0);
    const struct {
        float logit_error;
        bool picks_wrongly;
        const char *words;
    } faults[] = {
        {0.03f, false,
         "Mock GPU failed its start-up check: its logits differ from the CPU's by a relative error of 0.03,"},
        {NAN, false, "nan"},
        {0, true, "it picked token"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        stop_engine();
        probe.logit_error = faults[i].logit_error;
        probe.picks_wrongly = faults[i].picks_wrongly;
        assert_fails(engine_create_on(&options, open_mock, &engine, &error), &error, PL_ERR_UNSUPPORTED,
                     faults[i].words);
    }
    stop_engine();
    probe.logit_error = 0.01f;
    options.max_running = options.ubatch_size = 1; /* the smallest batch there is */
    assert_ok(engine_create_on(&options, open_mock, &engine, &error), &error);
}

static void experts_and_recurrent_layers_are_refused_by_name(void **state) {
    (void)state;
    static const char *const refusals[][2] = {
        {"tiny-qwen3-moe", "cannot run qwen3moe, which has a mixture of experts"},
        {"tiny-qwen3.5", "cannot run qwen35, which has recurrent layers"},
        {"tiny-gemma2", "cannot run gemma2, which has a soft cap on attention's scores"},
        {"tiny-gemma4", "cannot run gemma4, which has a norm of attention's values"},
        {"tiny-lfm2", "cannot run lfm2, which has recurrent layers"},
        {"tiny-granite4-h", "cannot run granitehybrid, which has recurrent layers"},
        {"tiny-glm", "cannot run deepseek2, which has latent attention"}};
    char path[PATH_MAX];
    assert_ok(file_join(folder.path, "other.gguf", path, &error), &error);
    pl_engine_options options = options_with("off", NULL, 0);
    options.model = path;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        stop_engine();
        assert_ok(shape_write(&(shape_options){refusals[i][0], .type = "q8_0"}, path, &error), &error);
        assert_fails(engine_create_on(&options, open_mock, &engine, &error), &error, PL_ERR_UNSUPPORTED,
                     refusals[i][1]);
    }
    assert_int_equal(remove(path), 0);
}

static void the_pool_comes_from_the_device_s_memory_and_names_say_which_device(void **state) {
    (void)state;
    pl_engine_options options = options_with("model", cousin.path, 0);
    options.kv_tokens = 0;
    start_on_device(options);
    const pl_engine_info *info = pl_engine_get_info(engine);
    assert_in_range(2 * info->kv_bytes_per_token * info->kv_tokens / MIB, 17, 18); /* half of 100 less 64 to work in */
    assert_string_equal(info->device, "mock");
    assert_string_equal(info->device_model, "Mock GPU");
    assert_non_null(strstr(engine->drafters.model.name_space, "/mock/"));

    stop_engine();
    probe.free_bytes = 10 * MIB;
    assert_fails(engine_create_on(&options, open_mock, &engine, &error), &error, PL_ERR_MEMORY,
                 "Mock GPU: the model needs 64 MiB of memory and 10 MiB is free");
    options.device = "tpu";
    assert_fails(pl_engine_create(&options, &engine, &error), &error, PL_ERR_INVALID, "cpu or cuda, not tpu");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_drafter_gives_the_cpu_s_replies_with_one_wait_a_step),
        cmocka_unit_test(constrained_rows_are_chosen_on_the_host),
        cmocka_unit_test(rows_with_a_sampler_that_the_device_lacks_are_chosen_on_the_host),
        cmocka_unit_test(a_twin_is_always_right_and_computes_no_position_twice),
        cmocka_unit_test(a_failed_pass_is_run_again_without_the_queued_drafts),
        cmocka_unit_test(a_pick_with_no_token_left_fails_its_request_alone),
        cmocka_unit_test(a_head_gives_the_cpu_s_replies_beside_other_drafters),
        cmocka_unit_test(a_block_is_queued_and_only_its_checkpoints_wait),
        cmocka_unit_test(a_backend_without_heads_refuses_one),
        cmocka_unit_test(picked_candidates_are_the_host_s),
        cmocka_unit_test(a_program_s_drafter_gets_the_stream_and_may_write_bad_ids),
        cmocka_unit_test(depth_control_learns_what_queued_drafts_cost),
        cmocka_unit_test(the_span_covers_prompt_passes_alone_and_lies_inside_the_prefill),
        cmocka_unit_test(op_times_add_up_to_busy_and_with_idle_to_the_span),
        cmocka_unit_test(experts_and_recurrent_layers_are_refused_by_name),
        cmocka_unit_test(wrong_numbers_are_refused_with_the_figure),
        cmocka_unit_test(the_pool_comes_from_the_device_s_memory_and_names_say_which_device),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
