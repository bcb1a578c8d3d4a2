#include "cli/recipe_flags.h"

#include <stdio.h>
#include <string.h>

#include "bench/data.h"
#include "cli/text_input.h"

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
    set_fact(facts, FACT_DEVICE, flags->device ? flags->device : "cpu");
    set_fact(facts, FACT_DRAFTER, "none");
    return error_set(error, PL_ERR_UNSUPPORTED, "cannot tell the architecture of %s", path);
}
