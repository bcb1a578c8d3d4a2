/* Decides whether a benchmark's results justify a recipe (recipes.h), and writes that recipe. */
#pragma once

#include "bench/recipes.h"
#include "bench/results.h"

/* Finds the fastest configuration that deserves a recipe, and tells `notices` why each of the others does not. */
bool winner_find(const bench_results *results, const notice_sink *notices, size_t *config);

/* The recipe for a configuration that winner_find gave; NULL if memory ran out. */
json_t *winner_recipe(const bench_results *results, size_t config, const recipe_facts *facts);
