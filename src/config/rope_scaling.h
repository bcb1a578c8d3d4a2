/* Computes rotary frequencies, with each kind of scaling. A folder's settings are first put in GGUF's terms, rounded to
 * floats as there, so that a folder and the GGUF made from it arrive at the same bits. */
#pragma once

#include "layers/model_config.h"

typedef enum { ROPE_PLAIN, ROPE_LINEAR, ROPE_YARN } rope_kind;

typedef struct {
    rope_kind kind;
    uint32_t dim; /* how many of a head's values rotate */
    float base, factor;
    float gain; /* on top of YaRN's own */
    /* In DeepSeek's form, queries and keys are both multiplied by 1 + log_multiplier * log(factor), and that takes the
     * place of YaRN's own gain. Otherwise this is 0. */
    float log_multiplier;
    uint32_t original_context;
    float beta_fast, beta_slow;
    bool untruncated; /* the bounds of YaRN's blend are not rounded to whole pairs */
    bool has_divisors;
    float divisors[OP_MAX_HEAD_DIM / 2]; /* of each frequency; GGUF's rope_freqs.weight */

    /* LongRoPE: these take the place of `divisors` in a context no longer than the original one. */
    bool has_short_divisors;
    float short_divisors[OP_MAX_HEAD_DIM / 2];
} rope_settings;

#define ROPE_SETTINGS_INIT ((rope_settings){.base = 10000, .factor = 1, .gain = 1, .beta_fast = 32, .beta_slow = 1})

/* What YaRN multiplies by; the usual `weight` is 1. */
double rope_yarn_gain(double factor, double weight);

/* What LongRoPE multiplies by, with either set of divisors. */
double rope_long_gain(double factor, double original_context);

/* Sets the divisors to Llama 3's scaling. */
void rope_scale_as_llama3(rope_settings *rope, double low_factor, double high_factor);

/* Sets the divisors so that the first `share` of the pairs are slowed by the factor, and the others do not rotate. */
void rope_scale_as_proportional(rope_settings *rope, float share);

/* Restates YaRN as divisors and a gain, for the settings that GGUF's keys cannot carry. */
void rope_restate_yarn(rope_settings *rope, bool whole_bounds);

/* False if the settings are out of range, or give angles that are too large within `context` positions. */
bool rope_make_table(const rope_settings *rope, uint32_t context, rope_table *table);
