#include "config/rope_scaling.h"

#include <math.h>

#include "base/exact_math.h"

#define MAX_ANGLE 0x1p26 /* for exact_sincos */

/* GGUF's divisor for a pair that does not rotate. Its frequency is made 0, since a tiny one would give subnormals. */
#define STILL_DIVISOR 1e30f

static double clamp_to_unit(double value) {
    return fmin(fmax(value, 0), 1);
}

static double plain_frequency(const rope_settings *rope, uint32_t pair) {
    return exact_pow(rope->base, -2.0 * pair / rope->dim);
}

double rope_yarn_gain(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * exact_log(factor) + 1;
}

double rope_long_gain(double factor, double original_context) {
    return factor <= 1 ? 1 : sqrt(1 + exact_log(factor) / exact_log(original_context));
}

static double own_gain(const rope_settings *rope) {
    return rope->log_multiplier != 0 ? 1 : rope_yarn_gain(rope->factor, 1);
}

/* The pair that rotates this many times over the original context. */
static double pair_with_cycles(const rope_settings *rope, double cycles) {
    return rope->dim * exact_log(rope->original_context / (cycles * 2 * EXACT_PI)) / (2 * exact_log(rope->base));
}

/* YaRN and Llama 3 both slow down the slow pairs by `factor`, keep the fast ones, and blend in between. */
static double blend(const rope_settings *rope, double share_kept) {
    return share_kept + (1 - share_kept) / rope->factor;
}

static double yarn_multiplier(const rope_settings *rope, uint32_t pair, bool whole_bounds) {
    double low = pair_with_cycles(rope, rope->beta_fast), high = pair_with_cycles(rope, rope->beta_slow);
    low = fmax(whole_bounds ? floor(low) : low, 0);
    high = fmin(whole_bounds ? ceil(high) : high, rope->dim - 1);
    return blend(rope, 1 - clamp_to_unit((pair - low) / (high == low ? 0.001 : high - low)));
}

void rope_scale_as_llama3(rope_settings *rope, double low_factor, double high_factor) {
    for (uint32_t pair = 0; pair < rope->dim / 2; pair++) {
        double cycles = rope->original_context * plain_frequency(rope, pair) / (2 * EXACT_PI);
        double kept = cycles >= high_factor  ? 1
                      : cycles <= low_factor ? 0
                                             : (cycles - low_factor) / (high_factor - low_factor);
        rope->divisors[pair] = (float)(1 / blend(rope, kept));
    }
    rope->has_divisors = true;
}

void rope_scale_as_proportional(rope_settings *rope, float share) {
    uint32_t rotating = (uint32_t)(share * (float)rope->dim) / 2;
    for (uint32_t pair = 0; pair < rope->dim / 2; pair++)
        rope->divisors[pair] = pair < rotating ? rope->factor : STILL_DIVISOR;
    rope->has_divisors = true;
}

void rope_restate_yarn(rope_settings *rope, bool whole_bounds) {
    for (uint32_t pair = 0; pair < rope->dim / 2; pair++)
        rope->divisors[pair] = (float)(1 / yarn_multiplier(rope, pair, whole_bounds));
    rope->has_divisors = true;
    rope->gain = (float)(rope->gain * own_gain(rope));
    rope->kind = ROPE_PLAIN;
}

/* `divisors` may be NULL. */
static bool make_frequencies(const rope_settings *rope, const float *divisors, uint32_t context, float *out) {
    for (uint32_t pair = 0; pair < rope->dim / 2; pair++) {
        double frequency = plain_frequency(rope, pair);
        if (divisors) frequency = divisors[pair] == STILL_DIVISOR ? 0 : frequency / divisors[pair];
        if (rope->kind == ROPE_LINEAR) frequency /= rope->factor;
        if (rope->kind == ROPE_YARN) frequency *= yarn_multiplier(rope, pair, !rope->untruncated);
        if (!(frequency >= 0 && frequency * context < MAX_ANGLE)) return false;
        out[pair] = (float)frequency;
    }
    return true;
}

bool rope_make_table(const rope_settings *rope, uint32_t context, rope_table *table) {
    bool yarn = rope->kind == ROPE_YARN;
    table->dim = rope->dim;
    table->gain = (float)(rope->gain * (yarn ? own_gain(rope) : 1));
    double mscale = rope_yarn_gain(rope->factor, 10.0 * rope->log_multiplier);
    table->score_gain = (float)(mscale * mscale);
    bool usable = rope->base > 1 && rope->factor > 0 && rope->beta_fast > 0 && rope->beta_slow > 0 && table->gain > 0 &&
                  isfinite(table->gain) && table->score_gain > 0 && isfinite(table->score_gain);
    if (!usable || !make_frequencies(rope, rope->has_divisors ? rope->divisors : NULL, context, table->frequencies))
        return false;
    table->short_context = rope->has_short_divisors ? rope->original_context : 0;
    return !table->short_context ||
           make_frequencies(rope, rope->short_divisors, table->short_context, table->short_frequencies);
}
