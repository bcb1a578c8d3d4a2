/* Takes a row of logits through the steps of sampling, and computes logprobs. Bias and penalties change a few logits
 * in place. The filters only work out a cutoff, and scan.c draws among the tokens above it. */
#include "sample/sampler.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "kernels/noise.h"
#include "sample/dry.h"
#include "sample/scan.h"

/* A token whose logit a bias or a penalty changes. `raw` is kept to restore it. */
typedef struct {
    pl_token token;
    float raw;
    bool recent;            /* within repeat_last_n */
    uint32_t emitted;       /* times in the output */
    bool repeats;           /* it would lengthen a repeat that DRY penalizes */
    uint32_t repeat_length; /* of the longest one */
} edit;

/* A token that typical sampling weighs. */
typedef struct {
    float value;  /* its logit, and later its distance from the mean logit */
    float weight; /* exp(logit - the largest logit) */
} weighed_token;

struct sampler {
    const vocab_kernels *kernels;
    scan *scan;
    uint32_t vocab_size;
    edit *edits;
    uint32_t edit_count;
    uint32_t *edit_number; /* by token: its place in `edits` plus 1, or 0 */
    float *masked;
    float *typical_logits, *weights; /* by token */
    weighed_token *weighed;
};

pl_status sampler_create(const vocab_kernels *kernels, pool *threads, uint32_t vocab_size, sampler **out,
                         pl_error *error) {
    sampler *s = mem_zalloc(1, sizeof *s);
    if (!s) return error_no_memory(error);
    s->kernels = kernels;
    s->vocab_size = vocab_size;
    s->edits = mem_alloc(vocab_size, sizeof *s->edits);
    s->edit_number = mem_zalloc(vocab_size, sizeof *s->edit_number);
    s->masked = mem_alloc(vocab_size, sizeof *s->masked);
    s->typical_logits = mem_alloc(vocab_size, sizeof *s->typical_logits);
    s->weights = mem_alloc(vocab_size, sizeof *s->weights);
    s->weighed = mem_alloc(vocab_size, sizeof *s->weighed);
    pl_status status = s->edits && s->edit_number && s->masked && s->typical_logits && s->weights && s->weighed
                           ? scan_create(kernels, threads, vocab_size, &s->scan, error)
                           : error_no_memory(error);
    if (status == PL_OK)
        *out = s;
    else
        sampler_destroy(s);
    return status;
}

void sampler_destroy(sampler *s) {
    if (!s) return;
    scan_destroy(s->scan);
    mem_free(s->edits);
    mem_free(s->edit_number);
    mem_free(s->masked);
    mem_free(s->typical_logits);
    mem_free(s->weights);
    mem_free(s->weighed);
    mem_free(s);
}

/* ---- Bias and penalties ---- */

static edit *edit_of(sampler *s, const float *logits, pl_token token) {
    if (!s->edit_number[token]) {
        s->edits[s->edit_count] = (edit){.token = token, .raw = logits[token]};
        s->edit_number[token] = ++s->edit_count;
    }
    return &s->edits[s->edit_number[token] - 1];
}

typedef struct {
    sampler *sampler;
    const float *logits;
} edited_row;

static void note_repeat(void *user, pl_token next, uint32_t length) {
    const edited_row *row = user;
    edit *e = edit_of(row->sampler, row->logits, next);
    e->repeats = true;
    e->repeat_length = MAX(e->repeat_length, length);
}

static void apply_edits(sampler *s, float *logits, const sample_params *p, const sample_history *history) {
    for (size_t i = 0; i < p->bias_count; i++) logits[edit_of(s, logits, p->bias[i].token)->token] += p->bias[i].bias;
    if (p->repeat_penalty != 1)
        for (uint32_t i = history->count - MIN(history->count, p->repeat_last_n); i < history->count; i++)
            edit_of(s, logits, history->tokens[i])->recent = true;
    if (p->presence_penalty != 0 || p->frequency_penalty != 0)
        for (uint32_t i = history->prompt_count; i < history->count; i++)
            edit_of(s, logits, history->tokens[i])->emitted++;
    if (p->dry) dry_find_repeats(p->dry, history, note_repeat, &(edited_row){s, logits});

    for (const edit *e = s->edits; e < s->edits + s->edit_count; e++) {
        float *logit = &logits[e->token];
        if (e->recent) *logit = *logit > 0 ? *logit / p->repeat_penalty : *logit * p->repeat_penalty;
        if (e->emitted) *logit -= (float)e->emitted * p->frequency_penalty + p->presence_penalty;
        if (e->repeats) *logit -= dry_penalty_of(p->dry, e->token, e->repeat_length);
    }
}

static void undo_edits(sampler *s, float *logits) {
    while (s->edit_count) {
        const edit *e = &s->edits[--s->edit_count];
        logits[e->token] = e->raw;
        s->edit_number[e->token] = 0;
    }
}

/* ---- Typical sampling ----
 *
 * A token's surprise is -log p, and the entropy is the mean surprise. The two differ by as much as the token's logit
 * differs from the mean logit, so no logarithm is needed: the tokens that are kept are those within some distance of
 * that mean. The weights come from a kernel with the same bits on every processor, and are summed in token order. */

static float distance_from(double mean, float logit) {
    return (float)fabs(logit - mean);
}

/* The least distance within which the tokens weigh at least `wanted`. Distances are ordered as their bits are, so this
 * is a radix selection: each round settles one byte, and keeps only the tokens that have it. */
static float distance_that_holds(weighed_token *tokens, uint32_t count, double wanted) {
    double nearer = 0; /* the weight of the tokens that are nearer than all those left */
    for (int shift = 24; shift >= 0; shift -= 8) {
        double weights[256] = {0}, sum = nearer;
        for (uint32_t i = 0; i < count; i++) weights[float_bits(tokens[i].value) >> shift & 255] += tokens[i].weight;
        uint32_t chosen = 0, left = 0;
        for (uint32_t byte = 0; byte < COUNT_OF(weights); byte++) {
            if (weights[byte] == 0) continue;
            chosen = byte;
            nearer = sum;
            sum += weights[byte];
            if (sum >= wanted) break;
        }
        for (uint32_t i = 0; i < count; i++)
            if ((float_bits(tokens[i].value) >> shift & 255) == chosen) tokens[left++] = tokens[i];
        count = left;
    }
    return tokens[0].value;
}

/* Copies the row that is being scanned, with minus infinity for the tokens that top-k drops. */
static void copy_top_k(sampler *s, const float *logits, uint32_t top_k, float *out) {
    if (!top_k || top_k >= s->vocab_size) {
        memcpy(out, logits, s->vocab_size * sizeof *out);
        return;
    }
    for (uint32_t token = 0; token < s->vocab_size; token++) out[token] = -INFINITY;
    const rank *best = scan_top(s->scan, top_k);
    for (uint32_t i = 0; i < top_k; i++) out[rank_token(best[i])] = rank_logit(best[i]);
}

/* Starts the scan again on a copy of the row that has only the tokens that top-k and then typical_p keep, and returns
 * its largest logit. As in transformers, tokens at the same distance are kept or dropped together. */
static float keep_typical(sampler *s, const float *logits, float max, const sample_params *p) {
    float *row = s->typical_logits;
    copy_top_k(s, logits, p->top_k, row);
    s->kernels->exp_sum(row, s->vocab_size, max, 1, s->weights);
    uint32_t count = 0;
    double total = 0, below_max = 0;
    for (uint32_t token = 0; token < s->vocab_size; token++) {
        if (s->weights[token] == 0) continue;
        s->weighed[count++] = (weighed_token){row[token], s->weights[token]};
        total += s->weights[token];
        below_max += s->weights[token] * ((double)max - row[token]);
    }
    double mean = max - below_max / total;
    for (uint32_t i = 0; i < count; i++) s->weighed[i].value = distance_from(mean, s->weighed[i].value);
    float farthest = distance_that_holds(s->weighed, count, p->typical_p * total);
    for (uint32_t token = 0; token < s->vocab_size; token++)
        row[token] = distance_from(mean, row[token]) <= farthest ? row[token] : -INFINITY;
    return scan_start(s->scan, row);
}

/* ---- Choosing ---- */

static pl_status check_max(float max, pl_error *error) {
    if (isfinite(max)) return PL_OK;
    if (max < 0) return error_set(error, PL_ERR_INVALID, "logit_bias and ignore_eos leave no token to choose");
    return error_set(error, PL_ERR_FORMAT,
                     "the model's logits are NaN or infinite: its weights are damaged, or its values overflowed");
}

static pl_status start_row(sampler *s, const float *logits, float *max, pl_error *error) {
    *max = scan_start(s->scan, logits);
    return check_max(*max, error);
}

pl_status sampler_take_pick(const pick_result *picked, pl_token *token, pl_error *error) {
    *token = picked->token;
    return check_max(picked->max, error);
}

static rank draw(sampler *s, float max, const sample_params *p, uint64_t key) {
    rank top_k = rank_floor(-INFINITY);
    if (p->top_k && p->top_k < s->vocab_size) top_k = scan_top(s->scan, p->top_k)[p->top_k - 1];
    rank min_p = rank_floor(max + (float)exact_log(p->min_p));
    rank winner = scan_draw(s->scan, MAX(top_k, min_p), p->temperature, key);
    if (p->top_p >= 1) return winner;

    /* Top-p needs no sorting. If the tokens above the winner hold less than top_p of the mass, the winner is one that
     * top-p keeps, and would also have won among those alone. Otherwise it and all below it are dropped, and the draw
     * is repeated with the same noise. That takes about 1 - ln(top_p) draws. */
    rank best = scan_best(s->scan);
    double nucleus = winner == best ? 0 : p->top_p * scan_mass(s->scan, top_k);
    while (winner != best && scan_mass(s->scan, winner + 1) >= nucleus)
        winner = scan_draw(s->scan, winner + 1, p->temperature, key);
    return winner;
}

pl_status sampler_choose(sampler *s, float *logits, const sample_params *params, const sample_history *history,
                         pl_token *token, pl_error *error) {
    apply_edits(s, logits, params, history);
    float max;
    pl_status status = start_row(s, logits, &max, error);
    if (status == PL_OK) {
        if (params->typical_p < 1) max = keep_typical(s, logits, max, params);
        bool greedy = params->temperature == 0 || params->top_k == 1 || params->top_p == 0;
        uint64_t key = noise_key(params->seed, history->count - history->prompt_count);
        *token = (pl_token)rank_token(greedy ? scan_best(s->scan) : draw(s, max, params, key));
    }
    undo_edits(s, logits);
    return status;
}

pl_status sampler_choose_among(sampler *s, const float *logits, const uint32_t *mask, const sample_params *params,
                               const sample_history *history, pl_token *token, pl_error *error) {
    enum { WORD_BITS = 32 };
    float banned[WORD_BITS];
    for (size_t i = 0; i < WORD_BITS; i++) banned[i] = -INFINITY;
    for (uint32_t first = 0; first < s->vocab_size; first += WORD_BITS) {
        /* Most words of a mask are nearly all zeros or all ones. One bit tells which, and only the exceptions are
         * then copied one by one. */
        uint32_t count = MIN(s->vocab_size - first, WORD_BITS), bits = mask[first / WORD_BITS];
        bool is_full = bits >> WORD_BITS / 2 & 1;
        const float *usual = is_full ? logits + first : banned, *other = is_full ? banned : logits + first;
        memcpy(s->masked + first, usual, count * sizeof *logits);
        for (bits = (is_full ? ~bits : bits) & UINT32_MAX >> (WORD_BITS - count); bits; bits &= bits - 1)
            s->masked[first + (uint32_t)__builtin_ctz(bits)] = other[__builtin_ctz(bits)];
    }
    pl_status status = sampler_choose(s, s->masked, params, history, token, error);
    if (status == PL_ERR_INVALID) error_prefix(error, "within the schema");
    return status;
}

/* ---- Scoring ---- */

static int best_first(const void *a, const void *b) {
    rank first = *(const rank *)a, second = *(const rank *)b;
    return (first < second) - (first > second);
}

static const rank *ranked_top(sampler *s, uint32_t count) {
    rank *ranks = scan_top(s->scan, count);
    qsort(ranks, count, sizeof *ranks, best_first);
    return ranks;
}

pl_status sampler_score(sampler *s, const float *logits, pl_token token, float *logprob, pl_candidate *top,
                        uint32_t top_count, pl_error *error) {
    float max;
    TRY(start_row(s, logits, &max, error));
    double log_total = max + exact_log(scan_mass(s->scan, rank_floor(-INFINITY)));
    *logprob = (float)(logits[token] - log_total);
    if (!top_count) return PL_OK;
    const rank *ranks = ranked_top(s, top_count);
    for (uint32_t i = 0; i < top_count; i++)
        top[i] = (pl_candidate){(pl_token)rank_token(ranks[i]), (float)(rank_logit(ranks[i]) - log_total)};
    return PL_OK;
}

bool sampler_top(sampler *s, const float *logits, uint32_t count, pl_token *tokens, float *top_logits) {
    if (!isfinite(scan_start(s->scan, logits))) return false;
    uint32_t found = MIN(count, s->vocab_size);
    const rank *ranks = ranked_top(s, found);
    for (uint32_t i = 0; i < count; i++) {
        tokens[i] = i < found ? (pl_token)rank_token(ranks[i]) : -1;
        top_logits[i] = i < found ? rank_logit(ranks[i]) : -INFINITY;
    }
    return true;
}
