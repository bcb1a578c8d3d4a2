/* A recipe is a set of engine flags that `paceline bench` found to be fastest for some model on some machine.
 * This file has the flags that choose recipes, and applies those that match. */
#pragma once

#include "bench/recipes.h"
#include "cli/model_flags.h"

/* Start from {0}; words_clear `applied` once the engine flags, which may point into it, are no longer used. */
typedef struct {
    const char *file;
    bool disabled;
    words applied;
} recipe_flags;

flag_group recipe_flag_group(recipe_flags *flags);

/* Sets the engine flags of each recipe that matches the model at `path`, and logs it. Flags that the command's own
 * arguments name are left as they are. A recipe's -md goes to model->recipe_drafter. */
pl_status recipe_flags_apply(recipe_flags *flags, int argc, char *const *argv, const char *path, model_flags *model,
                             pl_error *error);

/* Fails unless recipe_flags_apply would accept the recipe's flags. */
pl_status recipe_check_args(const json_t *recipe, pl_error *error);

/* Reads and checks a recipe file, or the built-in one for NULL. The caller json_decref's the array. */
pl_status recipes_load(const char *path, json_t **recipes, pl_error *error);

/* What the model at `path` would run as, given `flags`. If it cannot be read, the machine's facts are still set. */
pl_status recipe_facts_read(const model_flags *flags, const char *path, recipe_facts *facts, pl_error *error);
