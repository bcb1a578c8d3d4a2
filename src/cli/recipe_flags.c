/* Reads recipes, finds those that match a model, and applies their flags. */
#include "cli/recipe_flags.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "bench/data.h"
#include "cli/text_input.h"
#include "kernels/kernels.h"
#include "loader/source.h"
#include "options/engine.h"

static const flag recipe_table[] = {
    {"--recipes", "FILE", flag_text, offsetof(recipe_flags, file),
     .help = "Use these tuned settings, not the built-in ones"},
    {"--no-recipes", NULL, flag_on, offsetof(recipe_flags, disabled),
     .help = "Use none, nor any drafter that the flags do not name and the model does not hold"},
    {0},
};

flag_group recipe_flag_group(recipe_flags *flags) {
    return (flag_group){"Recipes", recipe_table, flags};
}

pl_status recipes_load(const char *path, json_t **recipes, pl_error *error) {
    if (!path) return recipes_parse(bench_recipes_json, strlen(bench_recipes_json), recipes, error);
    buf text = {0};
    pl_status status = text_input_read(path, &text, error);
    if (status == PL_OK) {
        status = recipes_parse(buf_text(&text), text.length, recipes, error);
        if (status != PL_OK) error_prefix(error, "%s", path);
    }
    buf_free(&text);
    return status;
}

static void set_fact(recipe_facts *facts, recipe_fact fact, const char *value) {
    snprintf(facts->values[fact], sizeof facts->values[fact], "%s", value);
}

pl_status recipe_facts_read(const model_flags *flags, const char *path, recipe_facts *facts, pl_error *error) {
    *facts = (recipe_facts){0};
    set_fact(facts, FACT_DEVICE, ENGINE_CHOICE(&flags->engine, device));
    set_fact(facts, FACT_DRAFTER, model_flags_use_draft_model(flags) ? "model" : "none");
    const kernels *table;
    TRY(kernels_select(flags->engine.cpu_isa, &table, error));
    set_fact(facts, FACT_ISA, table->name);
    model_source *source;
    TRY(source_open(path, &(source_options){.quant = flags->engine.quant, .only_tensors = true}, &source, error));
    const model_config *config = source_config(source);
    set_fact(facts, FACT_ARCHITECTURE, config->architecture);
    snprintf(facts->values[FACT_SHAPE], sizeof facts->values[FACT_SHAPE], "%ux%ux%u", config->blocks, config->width,
             config->vocab_size);
    set_fact(facts, FACT_WEIGHT_TYPE, source_info(source)->weight_type);
    source_close(source);
    return PL_OK;
}

/* ---- Applying ---- */

static bool is_named(const flag *f, int argc, char *const *argv) {
    for (int i = 0; i < argc; i++)
        if (flag_has_name(f, argv[i], strcspn(argv[i], "="))) return true;
    return false;
}

/* A copy of the table in which the fields that `argv` sets, under any of their names, can no longer be set. */
static flag *without_explicit(const flag *table, int argc, char *const *argv) {
    size_t count = 0;
    while (table[count].names) count++;
    flag *copy = mem_alloc(count + 1, sizeof *copy);
    if (!copy) return NULL;
    memcpy(copy, table, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++) {
        if (table[i].set == flag_ignored || !is_named(&table[i], argc, argv)) continue;
        for (size_t j = 0; j < count; j++)
            if (engine_flag_setting(&copy[j]) == engine_flag_setting(&table[i])) copy[j].set = flag_ignored;
    }
    return copy;
}

/* The recipe's words are appended to `kept`. */
static pl_status parse_args(const json_t *recipe, flag_group group, words *kept, flag_result *result, pl_error *error) {
    size_t first = kept->count;
    recipe_args(recipe, kept);
    if (kept->failed) return error_no_memory(error);
    const flag_syntax syntax = {.groups = (flag_group[]){group, {0}}};
    pl_status status = flags_parse(&syntax, (int)(kept->count - first), kept->items + first, result, error);
    if (status == PL_OK && result->help) status = error_set(error, PL_ERR_INVALID, "unknown flag --help");
    if (status != PL_OK)
        error_write(error, status,
                    "recipe %.80s: %s (\"args\" takes the Engine flags of 'paceline serve --help', a word a string)",
                    recipe_text(recipe, "id"), error->message);
    return status;
}

pl_status recipe_check_args(const json_t *recipe, pl_error *error) {
    words kept = {0};
    flag_result result = {0};
    pl_status status = parse_args(recipe, engine_flag_group(&(model_flags){0}), &kept, &result, error);
    words_clear(&kept);
    buf_free(&result.ignored);
    return status;
}

/* A recipe's draft model is only a suggestion. default_drafter.c says later whether it is used. Beside a head
 * it was measured as part of a group, and stays as it was given. */
static pl_status apply(const json_t *recipe, flag_group group, model_flags *model, words *kept, pl_error *error) {
    size_t first = kept->count;
    flag_result result = {0};
    const char *named = model->draft_name;
    const pl_engine_options before = model->engine;
    pl_status status = parse_args(recipe, group, kept, &result, error);
    if (model->draft_name != named && model->engine.dflash == before.dflash && model->engine.mtp == before.mtp) {
        model->recipe_drafter = model->draft_name;
        model->draft_name = named;
    }
    const words args = {.items = status == PL_OK ? kept->items + first : NULL, .count = kept->count - first};
    if (status == PL_OK && !recipe_only_names_drafter(&args)) {
        buf line = {0};
        words_join(&args, &line);
        if (result.ignored.length)
            buf_printf(&line, ", except %s (given explicitly, or without effect)", result.ignored.data);
        notice_send(&cli_notices, "applied recipe %s: %s; %s", recipe_text(recipe, "id"), buf_text(&line),
                    recipe_text(recipe, "why"));
        buf_free(&line);
    }
    buf_free(&result.ignored);
    return status;
}

pl_status recipe_flags_apply(recipe_flags *flags, int argc, char *const *argv, const char *path, model_flags *model,
                             pl_error *error) {
    if (flags->disabled) return PL_OK;
    model->takes_published_head = true;
    json_t *recipes;
    TRY(recipes_load(flags->file, &recipes, error));
    size_t count = json_array_size(recipes);
    recipe_facts facts;
    flag_group group = engine_flag_group(model);
    flag *table = without_explicit(group.flags, argc, argv);
    group.flags = table;
    pl_status status = table ? PL_OK : error_no_memory(error);
    /* Whoever opens the model next says what is wrong with it. */
    if (status == PL_OK && count && recipe_facts_read(model, path, &facts, NULL) != PL_OK) count = 0;
    for (size_t i = 0; status == PL_OK && i < count; i++) {
        const json_t *recipe = json_array_get(recipes, i);
        recipe_fact other = recipe_mismatch(recipe, &facts);
        if (other == FACT_COUNT)
            status = apply(recipe, group, model, &flags->applied, error);
        else if (flags->file) /* the user's own recipe may hold a misspelling */
            notice_send(&cli_notices, "recipe %s does not match: %s is \"%s\" here", recipe_text(recipe, "id"),
                        recipe_fact_names[other], facts.values[other]);
    }
    mem_free(table);
    json_decref(recipes);
    return status;
}
