/* `paceline perplexity`: measures how well a model predicts a text, one window of tokens at a time. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/json_node.h"
#include "base/mem.h"
#include "cli/commands.h"
#include "cli/divergence.h"
#include "cli/model_flags.h"
#include "cli/model_open.h"
#include "cli/model_resolve.h"
#include "cli/text_input.h"
#include "options/engine.h"
#include "quant/quant.h"

enum { DEFAULT_WINDOW = 512, KL_STRIDE = 64 };

typedef struct {
    model_flags model;
    const char *file;
    uint32_t max_windows; /* 0 is all */
    bool kl, json;
} perplexity_flags;

static const flag table[] = {
    {"-f --file", "FILE", flag_text, offsetof(perplexity_flags, file), .help = "The text; - is standard input"},
    {"-c --ctx-size", "N", flag_u32, offsetof(perplexity_flags, model.engine.context_size), .min = 2,
     .help = "Tokens in a window. Default 512, or the model's context if that is smaller"},
    {"--chunks", "N", flag_u32, offsetof(perplexity_flags, max_windows), .min = 1, .help = "Stop after N windows"},
    {"--kl", NULL, flag_on, offsetof(perplexity_flags, kl),
     .help = "Run the text with --kv-type f16 as well, and report the KL divergence from that. --quant is then f16 by "
             "default"},
    {"--json", NULL, flag_on, offsetof(perplexity_flags, json), .help = "Print the result as JSON"},
    {0},
};

/* An engine, and the sums of its losses over the scored tokens, in nats. */
typedef struct {
    pl_engine *engine;
    double loss, squared_loss;
} scorer;

typedef struct {
    scorer tested, reference; /* the reference has an engine only with --kl */
    uint32_t window, windows;
    bool bos; /* each window starts with BOS */
    size_t scored;
    divergences kl;
} tally;

static double perplexity_of(const scorer *s, size_t scored) {
    return exp(s->loss / (double)scored);
}

static double standard_error_of(const scorer *s, size_t scored) {
    double count = (double)scored, mean = s->loss / count;
    double variance = fmax(s->squared_loss / count - mean * mean, 0);
    return exp(mean) * sqrt(variance / fmax(count - 1, 1));
}

/* Reads the request's next scored token, and adds its loss. `*out` is NULL once the request has ended. */
static pl_status read_score(pl_request *request, scorer *s, const pl_event **out, pl_error *error) {
    const pl_event *event = pl_request_next(request, -1);
    *out = NULL;
    if (event->error) return error_set(error, event->error->status, "%s", event->error->message);
    if (event->kind == PL_EVENT_DONE) return PL_OK;
    s->loss -= event->logprob;
    s->squared_loss += (double)event->logprob * event->logprob;
    *out = event;
    return PL_OK;
}

static pl_request_options options_for_prompt(const pl_token *tokens, size_t count) {
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.tokens = tokens;
    options.token_count = count;
    options.max_tokens = 0;
    return options;
}

static pl_status score_window(tally *t, const pl_token *tokens, size_t count, pl_error *error) {
    pl_request_options options = options_for_prompt(tokens, count);
    options.prompt_logprobs = true;
    options.cache_prompt = false;
    pl_request *request;
    TRY(pl_request_submit(t->tested.engine, &options, &request, error));
    const pl_event *event;
    pl_status status = read_score(request, &(scorer){0}, &event, error); /* the first token has no score */
    while (event && (status = read_score(request, &t->tested, &event, error)) == PL_OK && event) t->scored++;
    pl_request_release(request);
    return status;
}

static pl_status compare_replies(tally *t, pl_request *reference, pl_request *tested, pl_error *error) {
    uint32_t vocab_size = pl_engine_get_info(t->tested.engine)->vocab_size;
    for (;; t->scored++) {
        const pl_event *wanted, *got;
        TRY(read_score(reference, &t->reference, &wanted, error));
        TRY(read_score(tested, &t->tested, &got, error));
        if (!wanted || !got) return PL_OK;
        TRY(divergences_add(&t->kl, wanted->logits, got->logits, vocab_size, error));
    }
}

/* A whole window's logits would take gigabytes. So both engines get the window in prompts that grow by KL_STRIDE
 * tokens, and each prompt finds the one before it in the prefix cache. */
static pl_status compare_window(tally *t, const pl_token *tokens, size_t count, pl_error *error) {
    pl_status status = PL_OK;
    for (size_t done = 1; status == PL_OK && done < count; done += KL_STRIDE) {
        pl_request_options options = options_for_prompt(tokens, MIN(done + KL_STRIDE, count));
        options.prompt_logits = (uint32_t)(options.token_count - done);
        pl_request *reference = NULL, *tested = NULL;
        status = pl_request_submit(t->reference.engine, &options, &reference, error);
        if (status == PL_OK) status = pl_request_submit(t->tested.engine, &options, &tested, error);
        if (status == PL_OK) status = compare_replies(t, reference, tested, error);
        pl_request_release(reference);
        pl_request_release(tested);
    }
    return status;
}

static pl_status score_tokens(tally *t, const pl_token *tokens, size_t count, uint32_t max_windows, pl_error *error) {
    pl_token *window = mem_alloc(t->window, sizeof *window);
    if (!window) return error_no_memory(error);
    window[0] = pl_engine_get_info(t->tested.engine)->bos_token;
    size_t stride = t->window - t->bos;
    if (max_windows) count = MIN(count, stride * max_windows);
    pl_status status = PL_OK;
    for (size_t at = 0; status == PL_OK && at < count && t->bos + count - at >= 2; at += stride, t->windows++) {
        char so_far[48] = "";
        if (t->scored) snprintf(so_far, sizeof so_far, "%.3f so far", perplexity_of(&t->tested, t->scored));
        cli_progress("perplexity", (double)at / (double)count, so_far);
        size_t taken = MIN(stride, count - at);
        memcpy(window + t->bos, tokens + at, taken * sizeof *tokens);
        status = (t->reference.engine ? compare_window : score_window)(t, window, t->bos + taken, error);
    }
    mem_free(window);
    return status;
}

static pl_status starts_with_bos(const pl_engine *engine, bool *bos, pl_error *error) {
    pl_token *tokens;
    size_t count;
    TRY(pl_tokenize(engine, "a", 1, PL_TOKENIZE_ADD_SPECIAL, &tokens, &count, error));
    *bos = count > 1 && tokens[0] == pl_engine_get_info(engine)->bos_token;
    pl_free(tokens);
    return PL_OK;
}

static pl_status score_text(const perplexity_flags *flags, const buf *text, tally *t, pl_error *error) {
    pl_engine *engine = t->tested.engine;
    uint32_t context = pl_engine_get_info(engine)->context_size;
    t->window = flags->model.engine.context_size ? context : MIN(context, DEFAULT_WINDOW);
    TRY(starts_with_bos(engine, &t->bos, error));
    pl_token *tokens;
    size_t count;
    TRY(pl_tokenize(engine, buf_text(text), text->length, 0, &tokens, &count, error));
    pl_status status = t->window < 2 ? PL_OK : score_tokens(t, tokens, count, flags->max_windows, error);
    pl_free(tokens);
    TRY(status);
    if (!t->scored) return error_set(error, PL_ERR_INVALID, "%s is too short to score", flags->file);
    if (!isfinite(perplexity_of(&t->tested, t->scored) + perplexity_of(&t->reference, t->scored)))
        return error_set(error, PL_ERR_FORMAT, "the model's probabilities are not finite; its weights may be corrupt");
    return PL_OK;
}

static const char *kv_type_of(const scorer *s) {
    return pl_engine_get_info(s->engine)->kv_type;
}

static json_t *scorer_node(const scorer *s, size_t scored) {
    return json_pack("{sf so ss}", "perplexity", perplexity_of(s, scored), "standard_error",
                     node_float((float)standard_error_of(s, scored)), "kv_type", kv_type_of(s));
}

static void write_json(tally *t, buf *out) {
    json_t *result = scorer_node(&t->tested, t->scored);
    result = node_merge(result, json_pack("{sI si si}", "tokens", (json_int_t)t->scored, "windows", (int)t->windows,
                                          "window_size", (int)t->window));
    if (t->reference.engine) {
        divergence_summary kl = divergences_summarize(&t->kl);
        result =
            node_merge(result, json_pack("{so s{sf sf sf sf sf}}", "reference", scorer_node(&t->reference, t->scored),
                                         "kl", "mean", kl.mean, "standard_error", kl.standard_error, "p99", kl.p99,
                                         "max", kl.max, "same_top_token", kl.same_top_share));
    }
    node_write(out, result);
}

static void write_perplexity(const scorer *s, size_t scored, buf *out) {
    buf_printf(out, "perplexity %.4f +/- %.4f", perplexity_of(s, scored), standard_error_of(s, scored));
}

static void write_text(tally *t, buf *out) {
    write_perplexity(&t->tested, t->scored, out);
    if (!t->reference.engine) return;
    buf_printf(out, " with --kv-type %s\n", kv_type_of(&t->tested));
    write_perplexity(&t->reference, t->scored, out);
    buf_printf(out, " with --kv-type %s, the reference\n", kv_type_of(&t->reference));
    divergence_summary kl = divergences_summarize(&t->kl);
    buf_printf(out, "KL divergence: mean %.7f +/- %.7f, 99th percentile %.7f, maximum %.7f\n", kl.mean,
               kl.standard_error, kl.p99, kl.max);
    buf_printf(out, "same top token: %.2f%%", 100 * kl.same_top_share);
}

/* Rounding makes any change in attention, however small, grow to the size of the rounding's own noise. */
static void note_weights(const tally *t) {
    const char *type = pl_engine_get_info(t->tested.engine)->weight_type;
    if (quant_traits_named(type)->block_values == 1)
        cli_notice("the weights are in %s, so the divergence is the KV type's own", type);
    else
        cli_notice("%s weights round activations to 8 bits, and that noise, often 0.003 or more, is in the divergence; "
                   "measure a KV type on weights in f16",
                   type);
}

static pl_status print_result(tally *t, bool json, pl_error *error) {
    cli_notice(
        "scored %zu tokens in %u separate window%s of up to %u, each token given those before it in its window; %s",
        t->scored, t->windows, t->windows == 1 ? "" : "s", t->window,
        t->bos ? "each window starts with BOS" : "a window's first token is not scored");
    if (t->reference.engine) note_weights(t);
    buf out = {0};
    (json ? write_json : write_text)(t, &out);
    pl_status status = out.failed ? error_no_memory(error) : PL_OK;
    if (status == PL_OK) puts(buf_text(&out));
    buf_free(&out);
    return status;
}

/* The two engines share their threads, and differ only in the KV type. Unlike a plain run they fill their caches, so
 * each gets a pool for little more than one window, and no folder on disk. Weights stay in floats where there is a
 * choice: see note_weights. */
static pl_status open_both_engines(model_flags flags, const char *path, tally *t, pl_error *error) {
    pl_engine_options *engine = &flags.engine;
    pl_runtime_options runtime = {.size = sizeof runtime, .threads = engine->threads};
    TRY(pl_runtime_create(&runtime, &engine->runtime, error));
    engine->threads = 0;
    engine->cache_dir = NULL;
    engine->load = "first"; /* so that the second engine sees how much memory is left */
    if (!engine->quant && file_is_folder(path)) engine->quant = "f16";
    uint32_t window = engine->context_size ? engine->context_size : DEFAULT_WINDOW;
    if (!engine->kv_tokens) engine->kv_tokens = MIN(window + 2 * KL_STRIDE, ENGINE_MAX_TOKENS);
    pl_status status = model_open_engine(&flags, path, &t->tested.engine, error);
    engine->kv_type = "f16";
    if (status == PL_OK && pl_engine_get_info(t->tested.engine)->streamed_bytes && !engine->memory_mb)
        status = error_set(
            error, PL_ERR_MEMORY,
            "--kl holds the model twice, and one copy would fill the memory; give each a share with --memory-mb");
    if (status == PL_OK) {
        status = model_open_engine(&flags, path, &t->reference.engine, error);
        if (status != PL_OK) error_prefix(error, "the reference, which is a second copy of the model");
    }
    pl_runtime_release(engine->runtime);
    return status;
}

static pl_status measure(const perplexity_flags *flags, pl_error *error) {
    buf text = {0};
    local_model model = {0};
    tally t = {0};
    pl_status status = text_input_read(flags->file, &text, error);
    if (status == PL_OK) status = model_resolve(&flags->model, &model, error);
    if (status == PL_OK)
        status = flags->kl ? open_both_engines(flags->model, model.path, &t, error)
                           : model_open_engine(&flags->model, model.path, &t.tested.engine, error);
    if (status == PL_OK) status = score_text(flags, &text, &t, error);
    if (status == PL_OK) status = print_result(&t, flags->json, error);
    pl_engine_destroy(t.tested.engine);
    pl_engine_destroy(t.reference.engine);
    divergences_free(&t.kl);
    local_model_free(&model);
    buf_free(&text);
    return status;
}

int command_perplexity(int argc, char **argv) {
    perplexity_flags flags = {0};
    const flag_group groups[] = {
        model_flag_group(&flags.model), {"Text", table, &flags}, engine_flag_group(&flags.model), {0}};
    const flag_syntax syntax = {
        .usage = "perplexity -m MODEL -f FILE",
        .about = "Cuts the text into windows that do not overlap, and scores every token but the first of each. "
                 "llama-perplexity scores only the second half of a window, so its figure is lower.",
        .groups = groups,
    };
    int exit_code;
    if (!cli_parse(&syntax, argc, argv, &exit_code)) return exit_code;
    if (!flags.file) return cli_usage_error(&syntax, "name the text with -f FILE");
    pl_error error;
    return cli_exit_code(measure(&flags, &error), &error);
}
