/* sampler_probe   prints the tokens that the sampler's filters keep, as a JSON array for each case
 *
 * Standard input is a JSON array of {"logits", "top_k", "typical_p", "top_p", "min_p"}. At a huge temperature all kept
 * tokens are equally likely, so twenty draws for each token of the vocabulary show them all. */
#include <stdio.h>

#include "base/json.h"
#include "base/mem.h"
#include "kernels/kernels.h"
#include "sample/sampler.h"
#include "support/test.h"

enum { MOST_TOKENS = 1024, DRAWS_A_TOKEN = 20 };

static float member(const json_t *object, const char *name) {
    return (float)json_number_value(json_object_get(object, name));
}

static void print_kept(const json_t *given, pool *threads) {
    const json_t *values = json_object_get(given, "logits");
    uint32_t size = (uint32_t)json_array_size(values);
    assert_in_range(size, 1, MOST_TOKENS);
    float logits[MOST_TOKENS];
    for (uint32_t i = 0; i < size; i++) logits[i] = (float)json_number_value(json_array_get(values, i));
    sample_params p = sample_params_off();
    p.temperature = 1e6f;
    p.top_k = (uint32_t)member(given, "top_k");
    p.typical_p = member(given, "typical_p");
    p.top_p = member(given, "top_p");
    p.min_p = member(given, "min_p");

    pl_error error;
    const kernels *table;
    sampler *s;
    assert_ok(kernels_select("auto", &table, &error), &error);
    assert_ok(sampler_create(&table->vocab, threads, size, &s, &error), &error);
    bool drawn[MOST_TOKENS] = {0};
    for (p.seed = 0; p.seed < DRAWS_A_TOKEN * size; p.seed++) {
        pl_token token;
        assert_ok(sampler_choose(s, logits, &p, &(sample_history){0}, &token, &error), &error);
        drawn[token] = true;
    }
    sampler_destroy(s);
    for (uint32_t token = 0, printed = 0; token < size; token++)
        if (drawn[token]) printf("%s%u", printed++ ? ", " : "[", token);
    puts("]");
}

int main(void) {
    json_t *cases = json_loadf(stdin, 0, NULL);
    assert_non_null(cases);
    pl_error error;
    pool *threads;
    assert_ok(pool_create(1, &threads, &error), &error);
    for (size_t i = 0; i < json_array_size(cases); i++) print_kept(json_array_get(cases, i), threads);
    pool_destroy(threads);
    json_decref(cases);
    return 0;
}
