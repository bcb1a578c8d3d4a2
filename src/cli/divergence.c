/* The Kullback-Leibler divergence between two rows of logits, and its statistics over a text. */
#include "cli/divergence.h"

#include <math.h>

#include "base/mem.h"
#include "bench/stats.h"

static uint32_t likeliest(const float *logits, uint32_t vocab_size) {
    uint32_t best = 0;
    for (uint32_t i = 1; i < vocab_size; i++)
        if (logits[i] > logits[best]) best = i;
    return best;
}

/* With p = softmax(a) and q = softmax(b), the sum of p log(p / q) is the mean of a - b under p, plus the log of the
 * ratio of the two normalizers. The terms nearly cancel, so they are summed in doubles. Equal rows give exactly 0. */
static double divergence_of(const float *a, double a_max, const float *b, double b_max, uint32_t vocab_size) {
    double a_total = 0, b_total = 0, weighted_gap = 0;
    for (uint32_t i = 0; i < vocab_size; i++) {
        double x = a[i] - a_max, y = b[i] - b_max, weight = exp(x);
        a_total += weight;
        b_total += exp(y);
        if (weight > 0) weighted_gap += weight * (x - y);
    }
    return weighted_gap / a_total + log(b_total / a_total);
}

pl_status divergences_add(divergences *d, const float *reference, const float *other, uint32_t vocab_size,
                          pl_error *error) {
    if (!mem_reserve(&d->values, &d->capacity, d->count + 1, sizeof *d->values)) return error_no_memory(error);
    uint32_t reference_top = likeliest(reference, vocab_size), other_top = likeliest(other, vocab_size);
    double value = divergence_of(reference, reference[reference_top], other, other[other_top], vocab_size);
    if (!isfinite(value))
        return error_set(error, PL_ERR_FORMAT, "the model's logits are not finite; its weights may be corrupt");
    d->values[d->count++] = fmax(value, 0); /* rounding can leave it just below */
    d->same_top += reference_top == other_top;
    return PL_OK;
}

divergence_summary divergences_summarize(divergences *d) {
    double count = (double)d->count, sum = 0, squared_deviations = 0;
    for (size_t i = 0; i < d->count; i++) sum += d->values[i];
    divergence_summary s = {.mean = sum / count, .same_top_share = (double)d->same_top / count};
    for (size_t i = 0; i < d->count; i++) squared_deviations += (d->values[i] - s.mean) * (d->values[i] - s.mean);
    s.standard_error = sqrt(squared_deviations / count / fmax(count - 1, 1));
    s.p99 = stats_quantile(d->values, d->count, 0.99);
    s.max = d->values[d->count - 1];
    return s;
}

void divergences_free(divergences *d) {
    mem_free(d->values);
}
