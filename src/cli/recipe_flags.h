/* Recipes as the commands meet them: the files, and the facts of a model on this machine. */
#pragma once

#include "bench/recipes.h"
#include "cli/model_flags.h"

/* Reads and checks a recipe file, or the built-in one for NULL. The caller json_decref's the array. */
pl_status recipes_load(const char *path, json_t **recipes, pl_error *error);

/* What the model at `path` would run as, given `flags`. If it cannot be read, the machine's facts are still set. */
pl_status recipe_facts_read(const model_flags *flags, const char *path, recipe_facts *facts, pl_error *error);
