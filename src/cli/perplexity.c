/* `paceline perplexity`: measures how well a model predicts a text, one window of tokens at a time. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/json_node.h"
#include "base/mem.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/model_open.h"
#include "cli/model_resolve.h"
#include "cli/text_input.h"

enum { DEFAULT_WINDOW = 512 };

typedef struct {
    model_flags model;
    const char *file;
    uint32_t max_windows; /* 0 is all */
    bool json;
} perplexity_flags;

static const flag table[] = {
    {"-f --file", "FILE", flag_text, offsetof(perplexity_flags, file), .help = "The text; - is standard input"},
    {"-c --ctx-size", "N", flag_u32, offsetof(perplexity_flags, model.engine.context_size), .min = 2,
     .help = "Tokens in a window. Default 512, or the model's context if that is smaller"},
    {"--chunks", "N", flag_u32, offsetof(perplexity_flags, max_windows), .min = 1, .help = "Stop after N windows"},
    {"--json", NULL, flag_on, offsetof(perplexity_flags, json), .help = "Print the result as JSON"},
    {0},
};

typedef struct {
    uint32_t window, windows;
    bool bos; /* each window starts with BOS */
    size_t scored;
    double loss, squared_loss; /* sums over the scored tokens, in nats */
} tally;

static pl_status score_window(pl_engine *engine, const pl_token *tokens, size_t count, tally *t, pl_error *error) {
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.tokens = tokens;
    options.token_count = count;
    options.max_tokens = 0;
    options.prompt_logprobs = true;
    options.cache_prompt = false;
    pl_request *request;
    TRY(pl_request_submit(engine, &options, &request, error));
    pl_status status = PL_OK;
    size_t position = 0;
    for (const pl_event *event; (event = pl_request_next(request, -1));) {
        if (event->error) status = error_set(error, event->error->status, "%s", event->error->message);
        if (event->kind != PL_EVENT_PROMPT_TOKEN || position++ == 0) continue;
        t->loss -= event->logprob;
        t->squared_loss += (double)event->logprob * event->logprob;
        t->scored++;
    }
    pl_request_release(request);
    t->windows++;
    return status;
}

static pl_status score_tokens(pl_engine *engine, const pl_token *tokens, size_t count, uint32_t max_windows, tally *t,
                              pl_error *error) {
    pl_token *window = mem_alloc(t->window, sizeof *window);
    if (!window) return error_no_memory(error);
    window[0] = pl_engine_get_info(engine)->bos_token;
    size_t stride = t->window - t->bos;
    if (max_windows) count = MIN(count, stride * max_windows);
    pl_status status = PL_OK;
    for (size_t at = 0; status == PL_OK && at < count && t->bos + count - at >= 2; at += stride) {
        char so_far[48] = "";
        if (t->scored) snprintf(so_far, sizeof so_far, "%.3f so far", exp(t->loss / (double)t->scored));
        cli_progress("perplexity", (double)at / (double)count, so_far);
        size_t taken = MIN(stride, count - at);
        memcpy(window + t->bos, tokens + at, taken * sizeof *tokens);
        status = score_window(engine, window, t->bos + taken, t, error);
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

static pl_status score_text(pl_engine *engine, const perplexity_flags *flags, const buf *text, tally *t,
                            pl_error *error) {
    uint32_t context = pl_engine_get_info(engine)->context_size;
    t->window = flags->model.engine.context_size ? context : MIN(context, DEFAULT_WINDOW);
    TRY(starts_with_bos(engine, &t->bos, error));
    pl_token *tokens;
    size_t count;
    TRY(pl_tokenize(engine, buf_text(text), text->length, 0, &tokens, &count, error));
    pl_status status = t->window < 2 ? PL_OK : score_tokens(engine, tokens, count, flags->max_windows, t, error);
    pl_free(tokens);
    TRY(status);
    if (!t->scored) return error_set(error, PL_ERR_INVALID, "%s is too short to score", flags->file);
    if (!isfinite(exp(t->loss / (double)t->scored)))
        return error_set(error, PL_ERR_FORMAT, "the model's probabilities are not finite; its weights may be corrupt");
    return PL_OK;
}

static pl_status print_result(const tally *t, bool json, pl_error *error) {
    double count = (double)t->scored, mean = t->loss / count, perplexity = exp(mean);
    double variance = fmax(t->squared_loss / count - mean * mean, 0);
    double standard_error = perplexity * sqrt(variance / fmax(count - 1, 1));
    cli_notice(
        "scored %zu tokens in %u separate window%s of up to %u, each token given those before it in its window; %s",
        t->scored, t->windows, t->windows == 1 ? "" : "s", t->window,
        t->bos ? "each window starts with BOS" : "a window's first token is not scored");
    buf out = {0};
    if (json) {
        node_write(&out, json_pack("{so so sI si si}", "perplexity",
                                   isfinite(perplexity) ? json_real(perplexity) : json_null(), "standard_error",
                                   node_float((float)standard_error), "tokens", (json_int_t)t->scored, "windows",
                                   (int)t->windows, "window_size", (int)t->window));
    } else {
        buf_printf(&out, "perplexity %.4f +/- %.4f", perplexity, standard_error);
    }
    pl_status status = out.failed ? error_no_memory(error) : PL_OK;
    if (status == PL_OK) puts(buf_text(&out));
    buf_free(&out);
    return status;
}

static pl_status measure(const perplexity_flags *flags, pl_error *error) {
    buf text = {0};
    local_model model = {0};
    pl_engine *engine = NULL;
    tally t = {0};
    pl_status status = text_input_read(flags->file, &text, error);
    if (status == PL_OK) status = model_resolve(&flags->model, &model, error);
    if (status == PL_OK) status = model_open_engine(&flags->model, model.path, &engine, error);
    if (status == PL_OK) status = score_text(engine, flags, &text, &t, error);
    if (status == PL_OK) status = print_result(&t, flags->json, error);
    pl_engine_destroy(engine);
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
