/* `paceline bench`: turns its flags into a plan, runs that, and writes the results to stdout and files. */
#include <curl/curl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/os.h"
#include "bench/data.h"
#include "bench/interrupt.h"
#include "bench/report.h"
#include "bench/run.h"
#include "bench/winner.h"
#include "cli/commands.h"
#include "cli/model_resolve.h"
#include "cli/recipe_flags.h"
#include "cli/text_input.h"
#include "format/whole_file.h"

typedef struct {
    model_flags model;
    bench_plan plan;
    flag_list configs, peers;
    const char *baseline, *serve_command, *workloads, *concurrency, *prompt_file, *prompts_file;
    const char *json_file, *svg_file, *recipe_file;

    local_model found;
    buf text;
    words serve;
} bench_command;

#define FIELD(name) offsetof(bench_command, name)

static const flag contender_flags[] = {
    {"--config", "NAME=ARGS", flag_append, FIELD(configs),
     .help = "Measure 'paceline serve' with these flags, which may be none. Repeat it; the first is the baseline"},
    {"--peer", "NAME=COMMAND", flag_append, FIELD(peers),
     .help = "Also measure a llama-server-compatible program. It is given -m, --host and --port"},
    {"--baseline", "NAME", flag_text, FIELD(baseline), .help = "Compare against this configuration or peer instead"},
    {"--serve-command", "COMMAND", flag_text, FIELD(serve_command), .help = "Stands in for 'paceline serve'"},
    {0},
};

static const flag work_flags[] = {
    {"--workloads", "LIST", flag_text, FIELD(workloads),
     .help = "Default prompt,code,prose,short,edit,turns. Also copy, json, predict, none, and exact sizes: pp512 (a "
             "prompt of 512 tokens), tg128 (decode 128), tg64@2048 (decode 64 after 2,048), tg64x4 (4 streams at "
             "once), hot64x4 (the same, on unpredictable text at temperature 1)"},
    {"--concurrency", "LIST", flag_text, FIELD(concurrency), .help = "Add simultaneous streams, such as 1,4,8"},
    {"--prompts", "FILE", flag_text, FIELD(prompts_file), .help = "Add your own prompts, as JSON Lines"},
    {"--prompt-file", "FILE", flag_text, FIELD(prompt_file), .help = "The text for prompt speed"},
    {"--prompt-reps", "N", flag_u32, FIELD(plan.prompt_reps), .min = 1, .max = BENCH_MAX_REPS, .help = "Default 5"},
    {"--decode-reps", "N", flag_u32, FIELD(plan.decode_reps), .min = 1, .max = BENCH_MAX_REPS, .help = "Default 3"},
    {"--decode-tokens", "N", flag_u32, FIELD(plan.decode_tokens), .min = 2, .max = BENCH_MAX_TOKENS,
     .help = "Default 256"},
    {"--temp --temperature", "T", flag_double, FIELD(plan.temperature), .max = 2,
     .help = "Sample the chat prompts' replies, with fixed seeds. Default 0"},
    {"--warm", NULL, flag_on, FIELD(plan.warm), .help = "Let servers remember across prompts, and send each once"},
    {"--ceilings", NULL, flag_on, FIELD(plan.with_ceilings),
     .help = "Also measure how fast this machine can read memory and multiply, and give each rate as a share of that"},
    {"--rounds", "N", flag_u32, FIELD(plan.rounds), .min = 1, .max = BENCH_MAX_ROUNDS,
     .help = "Fresh servers for each configuration. Default 3; more rounds narrow the intervals"},
    {"--lock", "FILE", flag_text, FIELD(plan.lock_path), .help = "Hold this flock for the whole run"},
    {"--timeout", "SECONDS", flag_u32, FIELD(plan.timeout_s), .min = 1,
     .help = "A server that is silent for this long has hung. Default 300"},
    {0},
};

static const flag output_flags[] = {
    {"--json", "FILE", flag_text, FIELD(json_file), .help = "Keep every measurement"},
    {"--svg", "FILE", flag_text, FIELD(svg_file), .help = "Draw a chart"},
    {"--emit-recipe", "FILE", flag_text, FIELD(recipe_file),
     .help = "Add a recipe to this file if a configuration beats the baseline beyond noise"},
    {"--log-dir", "DIR", flag_text, FIELD(plan.log_dir), .help = "For the servers' logs. Default bench-logs"},
    {0},
};

/* ---- Before the run ---- */

/* A failure here is a mistake on the command line, so it is reported as a usage error. */
static pl_status plan_from_flags(bench_command *b, pl_error *error) {
    if (b->serve_command) TRY(words_split(&b->serve, b->serve_command, error));
    if (!b->serve.count) return error_set(error, PL_ERR_INVALID, "--serve-command is empty");
    if (!b->configs.count) TRY(plan_add_config(&b->plan, "paceline=", &b->serve, error));
    for (size_t i = 0; i < b->configs.count; i++) TRY(plan_add_config(&b->plan, b->configs.items[i], &b->serve, error));
    for (size_t i = 0; i < b->peers.count; i++) TRY(plan_add_config(&b->plan, b->peers.items[i], NULL, error));
    if (b->baseline) TRY(plan_set_baseline(&b->plan, b->baseline, error));
    if (b->recipe_file && (b->configs.count < 2 || b->plan.rounds < 2 || b->plan.configs[b->plan.baseline].is_peer))
        return error_set(error, PL_ERR_INVALID,
                         "--emit-recipe needs two --config, one of them the baseline, and at least 2 rounds");
    TRY(plan_add_workloads(&b->plan, b->workloads, error));
    return b->concurrency ? plan_add_concurrency(&b->plan, b->concurrency, error) : PL_OK;
}

static pl_status find_model_and_server(bench_command *b, pl_error *error) {
    if (b->serve_command && b->model.name && !b->peers.count && !file_exists(b->model.name)) {
        b->plan.model = b->plan.model_name = b->model.name; /* only that program knows what the name means */
        return PL_OK;
    }
    TRY(model_resolve(&b->model, &b->found, error));
    b->plan.model = b->found.path;
    b->plan.model_name = b->found.name;
    if (b->serve_command) return PL_OK;
    char self[PATH_MAX];
    if (!os_program_path(self))
        return error_set(error, PL_ERR_IO, "cannot find this program; give --serve-command 'paceline serve'");
    words_add_all(&b->serve, (char *[]){self, "serve"}, 2);
    return b->serve.failed ? error_no_memory(error) : PL_OK;
}

static pl_status read_inputs(bench_command *b, pl_error *error) {
    if (b->prompt_file) {
        TRY(text_input_read(b->prompt_file, &b->text, error));
        if (!b->text.length) return error_set(error, PL_ERR_INVALID, "%s is empty", b->prompt_file);
        b->plan.text = b->text.data;
    }
    if (!b->prompts_file) return PL_OK;
    buf lines = {0};
    pl_status status = text_input_read(b->prompts_file, &lines, error);
    if (status == PL_OK) {
        status = plan_add_prompts(&b->plan, lines.data, lines.length, error);
        if (status != PL_OK) error_prefix(error, "%s", b->prompts_file);
    }
    buf_free(&lines);
    return status;
}

static pl_status read_earlier_recipes(const char *path, json_t **recipes, pl_error *error) {
    if (file_exists(path)) return recipes_load(path, recipes, error);
    *recipes = json_array();
    return *recipes ? PL_OK : error_no_memory(error);
}

/* This is checked before measuring, so that a mistyped path does not waste a run. */
static pl_status check_outputs(const bench_command *b, pl_error *error) {
    const char *paths[] = {b->json_file, b->svg_file, b->recipe_file, b->prompts_file, b->prompt_file};
    enum { OUTPUTS = 3, PATHS = sizeof paths / sizeof *paths };
    for (size_t i = 0; i < OUTPUTS; i++) {
        if (!paths[i]) continue;
        for (size_t other = i + 1; other < PATHS; other++)
            if (paths[other] && strcmp(paths[i], paths[other]) == 0)
                return error_set(error, PL_ERR_INVALID, "%s is named for two purposes", paths[i]);
        whole_file trial = {0};
        pl_status status = whole_file_create(&trial, paths[i], 1, error);
        whole_file_close(&trial);
        TRY(status);
    }
    json_t *recipes = NULL;
    if (b->recipe_file) TRY(read_earlier_recipes(b->recipe_file, &recipes, error));
    json_decref(recipes);
    return PL_OK;
}

/* ---- After the run ---- */

/* Frees `text`. */
static pl_status save(const char *path, buf *text, pl_error *error) {
    pl_status status = text->failed ? error_no_memory(error) : whole_file_save(path, text->data, text->length, error);
    buf_free(text);
    return status;
}

static pl_status write_reports(const bench_command *b, const bench_results *results, pl_error *error) {
    buf text = {0};
    pl_status status = PL_OK;
    if (b->json_file) {
        report_json(results, &text);
        status = save(b->json_file, &text, error);
    }
    if (b->svg_file && status == PL_OK) {
        report_svg(results, &text);
        status = save(b->svg_file, &text, error);
    }
    report_markdown(results, &text);
    cli_progress_end();
    fputs(buf_text(&text), stdout);
    fflush(stdout);
    if (text.failed) status = error_no_memory(error);
    buf_free(&text);
    return status;
}

/* A recipe is matched before its own flags apply, so the facts are those of the baseline. */
static void read_baseline_facts(const bench_command *b, recipe_facts *facts) {
    const words *args = &b->plan.configs[b->plan.baseline].args;
    model_flags flags = {.name = b->plan.model};
    const flag_group groups[] = {model_flag_group(&flags), engine_flag_group(&flags), {0}};
    flag_result result = {0};
    /* Parsing stops at a flag that only the server knows, so it is started again from every word. */
    for (size_t at = 0; at < args->count; at++)
        flags_parse(&(flag_syntax){.groups = groups}, (int)(args->count - at), args->items + at, &result, NULL);
    buf_free(&result.ignored);
    pl_error why;
    if (recipe_facts_read(&flags, flags.name, facts, &why) != PL_OK)
        cli_notice("the recipe will match any model until you narrow it: %s", why.message);
}

static pl_status emit_recipe(const bench_command *b, const bench_results *results, pl_error *error) {
    size_t winner;
    if (!winner_find(results, &cli_notices, &winner)) return PL_OK;
    recipe_facts facts;
    read_baseline_facts(b, &facts);
    json_t *recipes = NULL, *recipe = winner_recipe(results, winner, &facts);
    pl_status status = recipe ? read_earlier_recipes(b->recipe_file, &recipes, error) : error_no_memory(error);
    if (status == PL_OK && !b->serve_command) status = recipe_check_args(recipe, error);
    if (status == PL_OK) {
        buf text = {.failed = !recipes_put(recipes, json_incref(recipe))};
        recipes_write(recipes, &text);
        status = save(b->recipe_file, &text, error);
    }
    json_decref(recipe);
    json_decref(recipes);
    TRY(status);
    cli_notice("wrote a recipe for %s to %s", b->plan.configs[winner].name, b->recipe_file);
    return PL_OK;
}

/* ---- The run ---- */

static void show_progress(double share, const char *detail) {
    if (isatty(STDERR_FILENO))
        cli_progress("bench", share, detail);
    else
        cli_notice("%3d%% %s", (int)(share * 100), detail);
}

static pl_status run_and_report(const bench_command *b, pl_error *error) {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) return error_set(error, PL_ERR_IO, "cannot start libcurl");
    interrupt_catch();
    bench_results results = {.plan = &b->plan};
    pl_status status = bench_run(&results, &(bench_observer){.progress = show_progress, .notices = cli_notices}, error);
    pl_error unwritten;
    if (results.row_count && write_reports(b, &results, &unwritten) != PL_OK) {
        if (status != PL_OK) cli_exit_code(status, error);
        *error = unwritten;
        status = unwritten.status;
    }
    if (status == PL_OK && b->recipe_file) status = emit_recipe(b, &results, error);
    results_free(&results);
    curl_global_cleanup();
    return status;
}

static int bench(bench_command *b, const flag_syntax *syntax) {
    pl_error error;
    pl_status status = find_model_and_server(b, &error);
    if (status == PL_OK && plan_from_flags(b, &error) != PL_OK) return cli_usage_error(syntax, "%s", error.message);
    if (status == PL_OK) status = read_inputs(b, &error);
    if (status == PL_OK) status = check_outputs(b, &error);
    if (status == PL_OK) status = run_and_report(b, &error);
    return cli_exit_code(status, &error);
}

int command_bench(int argc, char **argv) {
    bench_command b = {.plan = {.log_dir = "bench-logs",
                                .text = bench_passage_txt,
                                .rounds = 3,
                                .prompt_reps = 5,
                                .decode_reps = 3,
                                .decode_tokens = 256,
                                .timeout_s = 300}};
    const flag_group groups[] = {model_flag_group(&b.model),
                                 {"What to compare", contender_flags, &b},
                                 {"What to measure", work_flags, &b},
                                 {"Output", output_flags, &b},
                                 {0}};
    const flag_syntax syntax = {
        .usage = "bench -m MODEL --config NAME=ARGS ...",
        .about = "Measures server configurations against each other, each in a fresh server every round, and prints a "
                 "Markdown table that says which changes are more than noise.\n"
                 "Example: paceline bench -m model.gguf --config base= --config small='-ub 128'",
        .groups = groups};
    int exit_code;
    if (cli_parse(&syntax, argc, argv, &exit_code)) exit_code = bench(&b, &syntax);
    plan_free(&b.plan);
    flag_list_free(&b.configs);
    flag_list_free(&b.peers);
    local_model_free(&b.found);
    buf_free(&b.text);
    words_clear(&b.serve);
    return exit_code;
}
