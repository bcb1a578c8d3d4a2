/* Looks up hashed n-grams. A sequence's state is its last tokens, the oldest first. Each is held as its id plus 1,
 * which is exact as a float, so that 0 stands for a position before the sequence's start. */
#include <string.h>

#include "backend/cpu/deferred.h"
#include "backend/cpu/ops.h"
#include "backend/cpu/recurrence.h"

typedef struct {
    const embed_ngrams_op *op;
    recurrence_rows rows;
    uint32_t first_row; /* of the span, in the batch */
} span_task;

static void advance(const void *task, float *state, uint32_t first, uint32_t end) {
    const span_task *t = task;
    size_t past = t->op->hash->length - 1;
    for (uint32_t row = first; row < end; row++) {
        float ngram[NGRAM_MAX_LENGTH];
        memcpy(ngram, state, past * sizeof *state);
        ngram[past] = *recurrence_input(&t->rows, 0, row);
        memcpy(state, ngram + 1, past * sizeof *state);
        if (!t->op->kept) memcpy(buffer_row(t->op->ngrams, t->first_row + row), ngram, (past + 1) * sizeof *ngram);
    }
}

static void embed_row(void *context, uint32_t row, uint32_t thread) {
    const row_job *job = context;
    const embed_ngrams_op *op = &job->op->embed_ngrams;
    const ngram_hash *hash = op->hash;
    const float *newest = buffer_row(op->ngrams, row) + hash->length - 1;
    float *out = buffer_row(op->out, row);
    uint64_t mixed = ((uint64_t)*newest - 1) * hash->multipliers[0];
    bool has_ended = false;
    for (uint32_t back = 1, head = 0; back < hash->length; back++) {
        uint64_t held = (uint64_t) * (newest - back);
        has_ended |= held == 0 || held - 1 == hash->end_token;
        mixed ^= (has_ended ? hash->end_token : held - 1) * hash->multipliers[back];
        for (; head < back * hash->heads_per_length; head++, out += op->table->packed.cols)
            cpu_decode_row(job->cpu, op->table, (uint32_t)(hash->offsets[head] + mixed % hash->sizes[head]), out,
                           thread);
    }
}

void cpu_embed_ngrams(cpu_backend *cpu, const backend_op *op) {
    const embed_ngrams_op *embed = &op->embed_ngrams;
    const recurrence r = {embed->pool, embed->layer, op->batch, embed->kept, {embed->tokens}};
    for (uint32_t row = 0; !embed->kept && row < op->rows; row++)
        *buffer_row(embed->tokens, row) = (float)(op->batch->tokens[row] + 1);
    recurrence_log(&r);
    for (uint32_t span = 0; span < op->batch->span_count; span++) {
        float spare[NGRAM_MAX_LENGTH];
        const span_task t = {embed, recurrence_rows_of(&r, span), op->batch->spans[span].first_row};
        recurrence_advance(&r, span, &(recurrence_part){0, embed->hash->length - 1, spare, advance, &t});
    }
    if (!embed->kept) pool_for(cpu->pool, op->rows, embed_row, &(row_job){cpu, op});
}
