#include "layers/key_balance.h"

#include <math.h>

#include "backend/op.h"
#include "base/half.h"
#include "base/mem.h"

enum { SAMPLED_INPUTS = 256, LARGEST_SHIFT = 6 };

/* A layer's vectors, as ones or zeros where it lacks them, and room for one head's rows of the keys' matrix. */
typedef struct {
    float *q_norm, *k_norm, *q_bias, *k_bias;
    uint8_t *rows;
} balance_inputs;

static pl_status read_vector(const weight_tensor *tensor, size_t count, float absent, float *out, pl_error *error) {
    if (tensor) return tensor->read(tensor, 0, 1, out, error);
    for (size_t i = 0; i < count; i++) out[i] = absent;
    return PL_OK;
}

/* The mean square of a row's output, for inputs of size 1. Its first weights stand for all. */
static float row_energy(const weight_tensor *matrix, const uint8_t *row) {
    enum { STRANDS = 8 };
    float weights[SAMPLED_INPUTS] = {0}, sums[STRANDS] = {0}, sum = 0;
    size_t count = MIN(SAMPLED_INPUTS, matrix->cols);
    matrix->traits->decode(row, weights, count);
    for (size_t i = 0; i < SAMPLED_INPUTS; i += STRANDS)
        for (size_t s = 0; s < STRANDS; s++) sums[s] += weights[i + s] * weights[i + s];
    for (size_t s = 0; s < STRANDS; s++) sum += sums[s];
    return sum * (float)matrix->cols / (float)count;
}

/* A float's bits are close to its logarithm, and exact, which the C library's is not. */
static double rough_log2(float value) {
    return (double)(float_bits(value) & INT32_MAX) / (1 << 23) - 127;
}

static double mean_log2(const float *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += rough_log2(values[i]);
    return sum / (double)count;
}

/* The queries' matrix is not read, being large: its rows are taken to be like the keys' typical one. */
static void balance_head(const key_weights *a, const weight_tensor *matrix, const balance_inputs *in, size_t head,
                         float *gains) {
    const size_t dim = a->head_dim, sharing = a->heads / a->kv_heads, pairs = a->pairs;
    float keys[OP_MAX_HEAD_DIM] = {0}, queries[OP_MAX_HEAD_DIM] = {0};
    for (size_t i = 0; i < dim; i++)
        keys[i] = row_energy(matrix, in->rows + i * quant_row_bytes(matrix->traits, matrix->cols));
    float typical = ldexpf(1, (int)rint(mean_log2(keys, dim)));
    for (size_t i = 0; i < dim; i++) {
        float k_bias = in->k_bias[head * dim + i], q_bias = 0;
        for (size_t q = head * sharing; q < (head + 1) * sharing; q++)
            q_bias = fmaxf(q_bias, fabsf(in->q_bias[q * dim + i]));
        keys[i] = (keys[i] + k_bias * k_bias) * in->k_norm[i] * in->k_norm[i];
        queries[i] = (typical + q_bias * q_bias) * in->q_norm[i] * in->q_norm[i];
    }
    for (size_t i = 0; i < pairs; i++) { /* rotation mixes each pair */
        keys[i] = keys[pairs + i] = (keys[i] + keys[pairs + i]) / 2;
        queries[i] = queries[pairs + i] = (queries[i] + queries[pairs + i]) / 2;
    }

    /* A channel that is small on one side harms nothing, so only those above the mean count. */
    double key_mean = mean_log2(keys, dim), query_mean = mean_log2(queries, dim);
    for (size_t i = 0; i < dim; i++) {
        double excess = fmax(rough_log2(keys[i]) - key_mean, 0) - fmax(rough_log2(queries[i]) - query_mean, 0);
        int shift = (int)(excess / 4); /* half the ratio of the sizes, whose squares these are */
        gains[i] = ldexpf(1, -MAX(-LARGEST_SHIFT, MIN(shift, LARGEST_SHIFT)));
    }
}

static pl_status balance_heads(const key_weights *a, const balance_inputs *in, float *gains, pl_error *error) {
    const size_t dim = a->head_dim;
    const weight_tensor *matrix = a->k.weight;
    TRY(read_vector(a->q_norm, dim, 1, in->q_norm, error));
    TRY(read_vector(a->k_norm, dim, 1, in->k_norm, error));
    TRY(read_vector(a->q.bias, a->heads * dim, 0, in->q_bias, error));
    TRY(read_vector(a->k.bias, a->kv_heads * dim, 0, in->k_bias, error));
    for (uint32_t head = 0; head < a->kv_heads; head++) {
        TRY(matrix->read(matrix, head * a->head_dim, a->head_dim, in->rows, error));
        balance_head(a, matrix, in, head, gains + head * dim);
    }
    return PL_OK;
}

pl_status key_balance_choose(const key_weights *a, float *gains, pl_error *error) {
    const size_t dim = a->head_dim;
    const weight_tensor *matrix = a->k.weight;
    float *vectors = mem_alloc((2 + a->heads + a->kv_heads) * dim, sizeof *vectors);
    uint8_t *rows = mem_alloc(dim, quant_row_bytes(matrix->traits, matrix->cols));
    pl_status status;
    if (vectors && rows) {
        const balance_inputs in = {vectors, vectors + dim, vectors + 2 * dim, vectors + (2 + a->heads) * dim, rows};
        status = balance_heads(a, &in, gains, error);
    } else {
        status = error_no_memory(error);
    }
    mem_free(vectors);
    mem_free(rows);
    return status;
}
