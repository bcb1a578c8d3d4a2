/* The indexer of sparse attention on the CPU: it stores keys, scores groups of positions, and chooses the best.
 *
 * For each layer a page holds, as halves, every position's own key, [PAGE_TOKENS, head_dim], and then the keys of its
 * finished groups, [head_dim, groups]. A group's key is always made from the stored ones, and is made again whenever
 * its last position is written. So it depends neither on where a pass began nor on rows that were rolled back. */
#include <string.h>

#include "backend/cpu/ops.h"
#include "base/half.h"

enum {
    WAVE_ROWS = 64,    /* whose scores are held at one time */
    TILE_QUERIES = 64, /* how many queries share one reading of the keys */
    TASK_GROUPS = 512,
    RADIX_BITS = 8,
};

typedef struct {
    const cpu_backend *cpu;
    const choose_groups_op *op;
    const batch *batch;
    const indexer_config *shape;
    uint32_t page_groups, tile_rows;

    /* The wave: some consecutive rows of one span, each of which has more groups than it may choose. */
    const batch_span *span;
    uint32_t first_row, rows, position;
    uint32_t groups; /* that its last row sees */
    float *scores;   /* [rows, score_stride] */
    size_t score_stride;
} index_job;

static uint16_t *own_keys(const index_job *job, uint32_t page) {
    const backend_state_pool *index = job->op->pool;
    return (uint16_t *)(index->pages + page * index->page_bytes) + job->op->layer * index_page_values(job->shape);
}

static uint16_t *group_keys(const index_job *job, uint32_t page) {
    return own_keys(job, page) + (size_t)PAGE_TOKENS * job->shape->head_dim;
}

/* ---- Storing ---- */

static void finish_heads(const index_job *job, const backend_norm *norm, uint32_t position, float *heads,
                         uint32_t count) {
    float angles[OP_MAX_HEAD_DIM];
    cpu_rotary_angles(&job->op->rotation, position, angles);
    for (uint32_t head = 0; head < count; head++, heads += job->shape->head_dim) {
        cpu_normalise(job->cpu, norm, heads, heads);
        job->cpu->kernels->rotate(heads, angles, job->op->rotation.frequencies->count);
    }
}

static void store_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const index_job *job = context;
    const batch_span *span = span_of_row(job->batch, row);
    uint32_t position = span->position + row - span->first_row;
    size_t dim = job->shape->head_dim;
    job->cpu->kernels->to_half(buffer_row(job->op->k, row), dim,
                               own_keys(job, span->pages[position / PAGE_TOKENS]) + position % PAGE_TOKENS * dim);
    if (position >= first_sparse_position(job->shape->chosen, job->shape->group_size))
        finish_heads(job, &job->op->q_norm, position, buffer_row(job->op->q, row), job->shape->heads);
}

static void finish_group(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const index_job *job = context;
    const batch_span *span = span_of_row(job->batch, row);
    uint32_t end = span->position + row - span->first_row + 1, size = job->shape->group_size;
    if (end % size) return;
    uint32_t start = end - size, page = span->pages[start / PAGE_TOKENS];
    size_t dim = job->shape->head_dim;
    float mean[OP_MAX_HEAD_DIM] = {0};
    const uint16_t *key = own_keys(job, page) + start % PAGE_TOKENS * dim;
    for (uint32_t member = 0; member < size; member++, key += dim)
        for (size_t i = 0; i < dim; i++) mean[i] += half_to_float(key[i]) / (float)size;
    finish_heads(job, &job->op->k_norm, start, mean, 1);

    uint16_t halves[OP_MAX_HEAD_DIM], *column = group_keys(job, page) + start % PAGE_TOKENS / size;
    job->cpu->kernels->to_half(mean, dim, halves);
    for (size_t i = 0; i < dim; i++) column[i * job->page_groups] = halves[i];
}

/* ---- Scoring ---- */

/* Lays the keys of up to PANEL groups side by side, as [head_dim, PANEL]. Further columns keep what they held. */
static void gather_panels(const index_job *job, uint32_t first, uint16_t *panels) {
    for (uint32_t group = first; group < MIN(first + PANEL, job->groups); group += job->page_groups)
        copy_strided(panels + (group - first), sizeof(uint16_t[PANEL]),
                     group_keys(job, job->span->pages[group / job->page_groups]), job->page_groups * sizeof *panels,
                     job->shape->head_dim, job->page_groups * sizeof *panels);
}

/* `products` is [heads, PANEL]. The comparison also turns a NaN into 0. */
static void add_positive_parts(const float *products, uint32_t heads, float *scores) {
    float sums[PANEL] = {0};
    for (uint32_t head = 0; head < heads; head++, products += PANEL)
        for (size_t i = 0; i < PANEL; i++) sums[i] += products[i] > 0 ? products[i] : 0;
    memcpy(scores, sums, sizeof sums);
}

static void score_groups(void *context, uint32_t task, uint32_t thread) {
    const index_job *job = context;
    uint32_t tiles = (uint32_t)ceil_div(job->rows, job->tile_rows), heads = job->shape->heads;
    uint32_t first_row = task % tiles * job->tile_rows, rows = MIN(job->tile_rows, job->rows - first_row);
    uint32_t first_group = task / tiles * TASK_GROUPS;
    size_t dim = job->shape->head_dim;
    uint16_t *panels = cpu_thread_space(job->cpu, thread);
    float *products = (float *)(panels + dim * PANEL), *queries = products + (size_t)rows * heads * PANEL;
    for (uint32_t row = 0; row < rows; row++)
        memcpy(queries + dim * heads * row, buffer_row(job->op->q, job->first_row + first_row + row),
               heads * dim * sizeof *queries);

    panel_product product = {PANEL_F16,           .upcoming = {panels, panels, panels, panels},
                             .out = products,     .a_stride = dim,
                             .out_stride = PANEL, .rows = rows * heads};
    for (uint32_t group = first_group; group < MIN(first_group + TASK_GROUPS, job->groups); group += PANEL) {
        gather_panels(job, group, panels);
        for (size_t done = 0; done < dim; done += PANEL) {
            product.panel = panels + done * PANEL;
            product.a = queries + done;
            product.end = (uint32_t)MIN(PANEL, dim - done);
            product.fresh = done == 0;
            job->cpu->kernels->multiply_panel(&product);
        }
        for (uint32_t row = 0; row < rows; row++)
            add_positive_parts(products + (size_t)row * heads * PANEL, heads,
                               job->scores + (first_row + row) * job->score_stride + group);
    }
}

/* ---- Choosing. No score is negative, so their bits are in the same order as they are ---- */

/* Finds the bits of the lowest score among the best `*wanted`, and leaves in *wanted how many of those have it. */
static uint32_t find_threshold(const float *scores, uint32_t count, uint32_t *wanted) {
    uint32_t threshold = 0, known = 0;
    for (int shift = 32 - RADIX_BITS; shift >= 0; shift -= RADIX_BITS) {
        uint32_t counts[1 << RADIX_BITS] = {0}, digit = (1 << RADIX_BITS) - 1, mask = digit;
        for (uint32_t i = 0; i < count; i++) {
            uint32_t bits = float_bits(scores[i]);
            if ((bits & known) == threshold) counts[bits >> shift & mask]++;
        }
        while (counts[digit] < *wanted) *wanted -= counts[digit--];
        threshold |= digit << shift;
        known |= mask << shift;
    }
    return threshold;
}

static void choose_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const index_job *job = context;
    const float *scores = job->scores + row * job->score_stride;
    uint32_t groups = (job->position + row + 1) / job->shape->group_size, ties = job->shape->chosen;
    uint32_t threshold = find_threshold(scores, groups, &ties);
    float *out = buffer_row(job->op->out, job->first_row + row);
    for (uint32_t group = 0; group < groups; group++) {
        uint32_t bits = float_bits(scores[group]);
        if (bits < threshold || (bits == threshold && !ties)) continue;
        ties -= bits == threshold;
        *out++ = (float)group;
    }
}

static bool choose_for_span(cpu_backend *cpu, index_job *job, const batch_span *span) {
    uint32_t end = span->position + span->row_count;
    job->span = span;
    job->position = MAX(span->position, first_sparse_position(job->shape->chosen, job->shape->group_size));
    for (; job->position < end; job->position += job->rows) {
        job->first_row = span->first_row + job->position - span->position;
        job->rows = MIN(WAVE_ROWS, end - job->position);
        job->groups = (job->position + job->rows) / job->shape->group_size;
        job->score_stride = cpu_row_stride(job->groups);
        if (!cpu_reserve(cpu, &cpu->scratch[0], job->rows * job->score_stride * sizeof(float))) return false;
        job->scores = (float *)cpu->scratch[0].data;
        size_t tasks = ceil_div(job->rows, job->tile_rows) * ceil_div(job->groups, TASK_GROUPS);
        pool_for(cpu->pool, (uint32_t)tasks, score_groups, job);
        pool_for(cpu->pool, job->rows, choose_row, job);
    }
    return true;
}

void cpu_choose_groups(cpu_backend *cpu, const backend_op *op) {
    const indexer_config *shape = &op->choose_groups.pool->shape.index;
    index_job job = {cpu,
                     &op->choose_groups,
                     op->batch,
                     shape,
                     PAGE_TOKENS / shape->group_size,
                     .tile_rows = MAX(1, TILE_QUERIES / shape->heads)};
    size_t dim = shape->head_dim, queries = (size_t)job.tile_rows * shape->heads;
    if (!cpu_reserve_per_thread(cpu, dim * sizeof(uint16_t[PANEL]) + queries * (PANEL + dim) * sizeof(float))) return;
    pool_for(cpu->pool, op->rows, store_row, &job);
    pool_for(cpu->pool, op->rows, finish_group, &job);
    for (uint32_t span = 0; span < op->batch->span_count; span++)
        if (!choose_for_span(cpu, &job, &op->batch->spans[span])) return;
}
