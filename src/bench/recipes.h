/* A *recipe* is a set of flags that a benchmark showed to be faster, with the models and machines that it is for. A
 * file of recipes is checked and then kept as JSON, and docs/benchmarking.md describes its format. Any thread may call
 * these. */
#pragma once

#include "base/json.h"
#include "bench/words.h"

enum { RECIPES_VERSION = 1 };

typedef enum {
    FACT_ARCHITECTURE,
    FACT_WEIGHT_TYPE,
    FACT_ISA,
    FACT_DEVICE,
    FACT_DRAFTER,
    FACT_SHAPE,
    FACT_COUNT
} recipe_fact;

/* What recipes are matched against. An empty value is unknown, and matches no list. */
typedef struct {
    char values[FACT_COUNT][32];
} recipe_facts;

extern const char *const recipe_fact_names[FACT_COUNT];

/* Checks a whole file and gives its array of recipes, which the caller json_decref's. */
pl_status recipes_parse(const char *text, size_t length, json_t **recipes, pl_error *error);

/* These take an entry of that array. The first gives a fact that the recipe does not list, or FACT_COUNT if it matches.
 */
recipe_fact recipe_mismatch(const json_t *recipe, const recipe_facts *facts);
const char *recipe_text(const json_t *recipe, const char *key); /* id, why or measured */
void recipe_args(const json_t *recipe, words *out);

/* Whether these flags name a draft model and do nothing else. */
bool recipe_only_names_drafter(const words *args);

/* Adds a recipe in place of any with its id. Takes over `recipe`. False if memory ran out. */
bool recipes_put(json_t *recipes, json_t *recipe);

/* Appends the file's text. */
void recipes_write(json_t *recipes, buf *out);
