#include "bench/plan.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"

/* A name goes into a file name, a table and a recipe's id. */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+-"

static const bench_config *find_config(const bench_plan *plan, const char *name) {
    for (size_t i = 0; i < plan->config_count; i++)
        if (strcmp(plan->configs[i].name, name) == 0) return &plan->configs[i];
    return NULL;
}

static pl_status build_command(bench_config *config, const char *model, const words *serve, pl_error *error) {
    if (words_contain(&config->args, "--host") || words_contain(&config->args, "--port"))
        return error_set(error, PL_ERR_INVALID, "%s: leave out --host and --port; the benchmark sets them",
                         config->name);
    if (config->is_peer && !config->args.count)
        return error_set(error, PL_ERR_INVALID, "the peer %s has no command", config->name);
    const words *program = serve ? serve : &config->args;
    bool has_own_model = words_contain(&config->args, "-m") || words_contain(&config->args, "--model");
    words_add_all(&config->command, program->items, program->count);
    if (!has_own_model) {
        words_add(&config->command, "-m");
        words_add(&config->command, model);
    }
    if (serve) words_add_all(&config->command, config->args.items, config->args.count);
    return config->command.failed ? error_no_memory(error) : PL_OK;
}

pl_status plan_add_config(bench_plan *plan, const char *spec, const words *serve, pl_error *error) {
    size_t length = strspn(spec, NAME_CHARACTERS);
    if (!length || length >= BENCH_NAME_SIZE || spec[length] != '=' || spec[0] == '-')
        return error_set(error, PL_ERR_INVALID, "'%s' is not NAME=%s, with a name of up to %d letters, digits and _.+-",
                         spec, serve ? "ARGS" : "COMMAND", BENCH_NAME_SIZE - 1);
    bench_config config = {.is_peer = !serve};
    memcpy(config.name, spec, length);
    if (find_config(plan, config.name))
        return error_set(error, PL_ERR_INVALID, "two configurations are named %s", config.name);
    if (!mem_reserve(&plan->configs, &plan->config_capacity, plan->config_count + 1, sizeof config))
        return error_no_memory(error);
    bench_config *added = &plan->configs[plan->config_count++];
    *added = config;
    TRY(words_split(&added->args, spec + length + 1, error));
    return build_command(added, plan->model, serve, error);
}

pl_status plan_set_baseline(bench_plan *plan, const char *name, pl_error *error) {
    const bench_config *config = find_config(plan, name);
    if (!config) return error_set(error, PL_ERR_INVALID, "--baseline: no configuration or peer is named %s", name);
    plan->baseline = (size_t)(config - plan->configs);
    return PL_OK;
}

workload *plan_find(const bench_plan *plan, const char *name) {
    for (size_t i = 0; i < plan->workload_count; i++) {
        workload *work = &plan->workloads[i];
        if (strcmp(work->name, name) == 0 || strcmp(work->prompt_row, name) == 0) return work;
    }
    return NULL;
}

pl_status plan_add(bench_plan *plan, workload work, pl_error *error) {
    if (!mem_reserve(&plan->workloads, &plan->workload_capacity, plan->workload_count + 1, sizeof work)) {
        json_decref(work.conversations);
        return error_no_memory(error);
    }
    if (plan->warm) work.reps = 1;
    plan->workloads[plan->workload_count++] = work;
    return PL_OK;
}

void plan_free(bench_plan *plan) {
    for (size_t i = 0; i < plan->config_count; i++) {
        words_clear(&plan->configs[i].args);
        words_clear(&plan->configs[i].command);
    }
    for (size_t i = 0; i < plan->workload_count; i++) json_decref(plan->workloads[i].conversations);
    mem_free(plan->configs);
    mem_free(plan->workloads);
    *plan = (bench_plan){0};
}
