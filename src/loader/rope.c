#include "loader/rope.h"

#include <math.h>

#include "base/exact_math.h"

#define MAX_ANGLE 0x1p26 /* for exact_sincos */

static double clamp_to_unit(double value) {
    return fmin(fmax(value, 0), 1);
}

static double plain_frequency(const rope_settings *rope, uint32_t dim, uint32_t pair) {
    return exact_pow(rope->base, -2.0 * pair / dim);
}

double rope_yarn_gain(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * exact_log(factor) + 1;
}

/* The pair that makes this many turns over the original context. */
static double pair_with_turns(const rope_settings *rope, uint32_t dim, double turns) {
    return dim * exact_log(rope->original_context / (turns * 2 * EXACT_PI)) / (2 * exact_log(rope->base));
}

/* YaRN and Llama 3 both slow down the slow pairs by `factor`, keep the fast ones, and blend in between. */
static double blend(const rope_settings *rope, double share_kept) {
    return share_kept + (1 - share_kept) / rope->factor;
}

static double yarn_multiplier(const rope_settings *rope, uint32_t dim, uint32_t pair, bool whole_bounds) {
    double low = pair_with_turns(rope, dim, rope->beta_fast), high = pair_with_turns(rope, dim, rope->beta_slow);
    low = fmax(whole_bounds ? floor(low) : low, 0);
    high = fmin(whole_bounds ? ceil(high) : high, dim - 1);
    return blend(rope, 1 - clamp_to_unit((pair - low) / (high == low ? 0.001 : high - low)));
}

void rope_scale_as_llama3(rope_settings *rope, uint32_t dim, double low_factor, double high_factor) {
    for (uint32_t pair = 0; pair < dim / 2; pair++) {
        double turns = rope->original_context * plain_frequency(rope, dim, pair) / (2 * EXACT_PI);
        double kept = turns >= high_factor  ? 1
                      : turns <= low_factor ? 0
                                            : (turns - low_factor) / (high_factor - low_factor);
        rope->divisors[pair] = (float)(1 / blend(rope, kept));
    }
    rope->has_divisors = true;
}

void rope_restate_yarn(rope_settings *rope, uint32_t dim, bool whole_bounds) {
    for (uint32_t pair = 0; pair < dim / 2; pair++)
        rope->divisors[pair] = (float)(1 / yarn_multiplier(rope, dim, pair, whole_bounds));
    rope->has_divisors = true;
    rope->gain = (float)(rope->gain * rope_yarn_gain(rope->factor, 1));
    rope->kind = ROPE_PLAIN;
}

pl_status rope_apply(const rope_settings *rope, const model_config *config, float *frequencies, float *gain,
                     pl_error *error) {
    uint32_t dim = config->rope_dim;
    bool yarn = rope->kind == ROPE_YARN;
    *gain = (float)(rope->gain * (yarn ? rope_yarn_gain(rope->factor, 1) : 1));
    bool usable = rope->base > 1 && rope->factor > 0 && rope->beta_fast > 0 && rope->beta_slow > 0 && *gain > 0 &&
                  isfinite(*gain);
    for (uint32_t pair = 0; usable && pair < dim / 2; pair++) {
        double frequency = plain_frequency(rope, dim, pair);
        if (rope->has_divisors) frequency /= rope->divisors[pair];
        if (rope->kind == ROPE_LINEAR) frequency /= rope->factor;
        if (yarn) frequency *= yarn_multiplier(rope, dim, pair, true);
        usable = frequency >= 0 && frequency * config->trained_context < MAX_ANGLE;
        frequencies[pair] = (float)frequency;
    }
    return usable ? PL_OK : error_set(error, PL_ERR_FORMAT, "the rope base or scaling is out of range");
}
