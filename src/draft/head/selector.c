/* Rescores the best candidates of a DFlash head. */
#include "draft/head/selector.h"

#include <math.h>

#include "base/mem.h"

static pl_status load_codebook(const weight_tensor *tensor, codebook *out, pl_error *error) {
    *out = (codebook){tensor->traits, mem_alloc(tensor->rows, quant_row_bytes(tensor->traits, tensor->cols))};
    return out->rows ? tensor->read(tensor, 0, tensor->rows, out->rows, error) : error_no_memory(error);
}

pl_status selector_load(selector *s, const head_config *config, const head_tensors *tensors, pl_error *error) {
    s->config = config;
    if (!config->selector_rank) return PL_OK;
    s->scratch = mem_alloc(config->selector_rank, 2 * sizeof *s->scratch);
    if (!s->scratch) return error_no_memory(error);
    TRY(load_codebook(tensors->predecessors, &s->predecessors, error));
    return load_codebook(tensors->successors, &s->successors, error);
}

void selector_free(selector *s) {
    mem_free(s->predecessors.rows);
    mem_free(s->successors.rows);
    mem_free(s->scratch);
}

static void look_up(const codebook *book, pl_token token, size_t rank, float *out) {
    book->traits->decode((const char *)book->rows + (size_t)token * quant_row_bytes(book->traits, rank), out, rank);
}

static float pair_score(const selector *s, pl_token token) {
    size_t rank = s->config->selector_rank;
    float sum = 0, *before = s->scratch, *after = s->scratch + rank;
    look_up(&s->successors, token, rank, after);
    for (size_t i = 0; i < rank; i++) sum += before[i] * after[i];
    return sum;
}

void selector_rescore(const selector *s, sampler *top, pl_token previous, const float *weights, float *logits) {
    const head_config *c = s->config;
    uint32_t rank = c->selector_rank;
    uint32_t count = MIN(rank ? c->selector_candidates : HEAD_MAX_CANDIDATES, c->vocab_size);
    pl_token tokens[HEAD_MAX_CANDIDATES];
    float best[HEAD_MAX_CANDIDATES];
    if (!sampler_top(top, logits, count, tokens, best)) return; /* nothing will be chosen from these */
    if (rank) look_up(&s->predecessors, previous, rank, s->scratch);
    for (uint32_t i = 0; i < rank; i++) s->scratch[i] *= weights[i];

    for (uint32_t token = 0; token < c->vocab_size; token++) logits[token] = -INFINITY;
    for (uint32_t i = 0; i < count && tokens[i] >= 0; i++) {
        float score = best[i] * c->logit_scale;
        if (c->logit_cap != 0) score = c->logit_cap * tanhf(score / c->logit_cap);
        logits[tokens[i]] = rank ? score + pair_score(s, tokens[i]) : score;
    }
}
