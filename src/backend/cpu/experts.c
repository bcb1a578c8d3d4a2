/* A mixture of experts on the CPU. Rows are sorted by expert into tiles, so that each expert's weights are read once.
 *
 * The tiles are processed a *wave* at a time, which bounds the working memory. The experts' outputs are added to a row
 * in the order of their numbers, with the shared expert last, so the bits do not depend on where a wave ends. */
#include <string.h>

#include "backend/cpu/deferred.h"
#include "backend/cpu/ops.h"
#include "backend/cpu/routing.h"
#include "base/mem.h"

_Static_assert((int)OP_WIDTH_UNIT % (int)RUN == 0, "an expert starts at a group, and its rows need no padding");

enum { WAVE_ROWS = 512, ADD_TASK_VALUES = 32 << 10 };

typedef struct {
    const assignment *assignments; /* all of one expert */
    uint32_t rows;
} tile;

typedef struct {
    const cpu_backend *cpu;
    const experts_op *op;
    const backend_experts *experts;
    uint32_t rows, experts_per_row;
    size_t width, hidden_stride, result_stride;
    bool row_kinds[INPUT_KINDS], hidden_kinds[INPUT_KINDS];

    assignment *chosen, *sorted; /* by row, and by expert */
    uint32_t *counts;
    tile *tiles;

    /* The current wave. A *stretch* is the wave's tiles for one expert, and each of its products is cut into `parts`
     * tasks. */
    const tile *wave;
    uint32_t wave_tiles, *stretch_starts, stretches, parts;
    uint8_t *inputs[INPUT_KINDS]; /* by tile: the rows, and later their hidden values */
    size_t input_strides[INPUT_KINDS];
    float *hidden, *results;
} expert_job;

/* ---- Routing ---- */

static void choose_experts(const expert_job *job, uint32_t row, const float *input, void *scratch) {
    const kernels *k = job->cpu->kernels;
    const backend_experts *all = job->experts;
    assignment *chosen = job->chosen + (size_t)row * job->experts_per_row, *shared = chosen + all->shape.used;
    route_row(k, all, buffer_row(job->op->logits, row), row, scratch, chosen);
    if (all->shared.up.matrix) *shared = (assignment){all->shape.count, row, 1};
    if (!all->shared_router) return;
    float logit = k->dot(input, all->shared_router->values, job->width);
    k->sigmoid_gate(&logit, &shared->weight, 1);
}

static uint8_t *prepared_row(const expert_job *job, input_kind kind, uint32_t row) {
    uint32_t tile_rows = job->cpu->kernels->tile_rows;
    return job->cpu->inputs[kind].data + row / tile_rows * cpu_tile_bytes(job->cpu, job->width, kind) +
           row % tile_rows * input_bytes(kind);
}

static void route_tile(void *context, uint32_t index, uint32_t thread) {
    const expert_job *job = context;
    const kernels *k = job->cpu->kernels;
    float *normalised = cpu_thread_space(job->cpu, thread);
    for (uint32_t row = index * k->tile_rows; row < MIN(job->rows, (index + 1) * k->tile_rows); row++) {
        const float *input = buffer_row(job->op->in, row);
        if (job->op->norm.weight) {
            cpu_normalise(job->cpu, &job->op->norm, input, normalised);
            input = normalised;
        }
        for (input_kind kind = 0; kind < INPUT_KINDS; kind++)
            if (job->row_kinds[kind]) k->prepare_input[kind](input, job->width, prepared_row(job, kind, row));
        choose_experts(job, row, input, normalised + job->width);
        if (!job->op->adds) memset(buffer_row(job->op->out, row), 0, job->width * sizeof(float));
    }
}

/* Returns the number of tiles. */
static uint32_t sort_into_tiles(const expert_job *job) {
    uint32_t experts = job->experts->shape.count + 1, tile_rows = job->cpu->kernels->tile_rows, tiles = 0;
    size_t assignments = (size_t)job->rows * job->experts_per_row;
    memset(job->counts, 0, experts * sizeof *job->counts);
    for (size_t i = 0; i < assignments; i++) job->counts[job->chosen[i].expert]++;
    for (uint32_t expert = 0, start = 0; expert < experts; expert++) {
        uint32_t count = job->counts[expert];
        for (uint32_t done = 0; done < count; done += tile_rows)
            job->tiles[tiles++] = (tile){job->sorted + start + done, MIN(tile_rows, count - done)};
        job->counts[expert] = start;
        start += count;
    }
    for (size_t i = 0; i < assignments; i++) job->sorted[job->counts[job->chosen[i].expert]++] = job->chosen[i];
    return tiles;
}

/* ---- A wave ---- */

/* One expert's share of the matrices. */
typedef struct {
    const backend_ffn *matrices;
    size_t index, hidden_width;
} expert;

static expert expert_of(const expert_job *job, const tile *t) {
    const backend_experts *all = job->experts;
    if (t->assignments->expert < all->shape.count)
        return (expert){&all->routed, t->assignments->expert, all->shape.width};
    return (expert){&all->shared, 0, all->shared.up.matrix->packed.rows};
}

static uint8_t *tile_inputs(const expert_job *job, input_kind kind, uint32_t index) {
    return job->inputs[kind] + index * job->input_strides[kind];
}

static float *tile_row(const expert_job *job, float *rows, size_t stride, uint32_t index, uint32_t row) {
    return rows + ((size_t)index * job->cpu->kernels->tile_rows + row) * stride;
}

static void gather_rows(const expert_job *job, uint32_t index, input_kind kind) {
    const tile *t = &job->wave[index];
    size_t bytes = input_bytes(kind), step = job->cpu->kernels->tile_rows * bytes;
    size_t end = cpu_tile_bytes(job->cpu, job->width, kind);
    for (uint32_t r = 0; r < t->rows; r++) {
        const uint8_t *from = prepared_row(job, kind, t->assignments[r].row);
        uint8_t *to = tile_inputs(job, kind, index) + r * bytes;
        for (size_t at = 0; at < end; at += step) memcpy(to + at, from + at, bytes);
    }
}

static void gather_tile(void *context, uint32_t index, uint32_t thread) {
    (void)thread;
    const expert_job *job = context;
    const backend_ffn *matrices = expert_of(job, &job->wave[index]).matrices;
    const backend_matrix *up = matrices->up.matrix, *gate = matrices->gate.matrix;
    gather_rows(job, index, up->input);
    if (gate && gate->input != up->input) gather_rows(job, index, gate->input);
}

static void prepare_hidden(void *context, uint32_t index, uint32_t thread) {
    (void)thread;
    const expert_job *job = context;
    expert e = expert_of(job, &job->wave[index]);
    input_kind kind = e.matrices->down.matrix->input;
    for (uint32_t r = 0; r < job->wave[index].rows; r++)
        job->cpu->kernels->prepare_input[kind](tile_row(job, job->hidden, job->hidden_stride, index, r), e.hidden_width,
                                               tile_inputs(job, kind, index) + r * input_bytes(kind));
}

/* What a task multiplies: some outputs of one expert, for a stretch of tiles. */
typedef struct {
    expert expert;
    uint32_t first_tile, end_tile;
    size_t first_output, outputs, first_group;
} panel;

static panel panel_of(const expert_job *job, uint32_t task, bool is_down) {
    const uint32_t *stretch = job->stretch_starts + task / job->parts;
    expert e = expert_of(job, &job->wave[*stretch]);
    size_t lanes = job->cpu->kernels->lanes, groups = (is_down ? job->width : e.hidden_width) / lanes;
    size_t part = task % job->parts, first = groups * part / job->parts, end = groups * (part + 1) / job->parts;
    return (panel){e, stretch[0], stretch[1], first * lanes, (end - first) * lanes, e.index * groups + first};
}

static void multiply(const expert_job *job, const panel *p, backend_linear linear, uint32_t index, float *out,
                     size_t stride, uint32_t thread) {
    const kernels *k = job->cpu->kernels;
    const backend_matrix *matrix = linear.matrix;
    const float *bias = linear.bias ? linear.bias->values + p->first_group * k->lanes : NULL;
    /* Each expert has its own bias, which is rarely in the cache. It can arrive while the weights are multiplied. */
    for (size_t i = 0; bias && i < p->outputs; i += 64 / sizeof *bias) __builtin_prefetch(bias + i);
    cpu_multiply(job->cpu, matrix,
                 (matmul_tile){&matrix->packed, p->first_group, p->outputs / k->lanes,
                               tile_inputs(job, matrix->input, index), job->wave[index].rows, bias, .out = out,
                               .out_stride = stride},
                 thread);
}

static void multiply_up(void *context, uint32_t task, uint32_t thread) {
    const expert_job *job = context;
    const expert_config *shape = &job->experts->shape;
    panel p = panel_of(job, task, false);
    float *gate = cpu_thread_space(job->cpu, thread);
    for (uint32_t index = p.first_tile; p.outputs && index < p.end_tile; index++) {
        float *up = tile_row(job, job->hidden, job->hidden_stride, index, 0) + p.first_output;
        multiply(job, &p, p.expert.matrices->up, index, up, job->hidden_stride, thread);
        if (ffn_is_gated(shape->activation)) multiply(job, &p, p.expert.matrices->gate, index, gate, p.outputs, thread);
        for (uint32_t r = 0; r < job->wave[index].rows; r++)
            cpu_activate(job->cpu, shape->activation, shape->clamp, gate + r * p.outputs, up + r * job->hidden_stride,
                         p.outputs);
    }
}

static void multiply_down(void *context, uint32_t task, uint32_t thread) {
    const expert_job *job = context;
    panel p = panel_of(job, task, true);
    for (uint32_t index = p.first_tile; p.outputs && index < p.end_tile; index++)
        multiply(job, &p, p.expert.matrices->down, index,
                 tile_row(job, job->results, job->result_stride, index, 0) + p.first_output, job->result_stride,
                 thread);
}

/* Adds the wave's outputs to the rows. Each row belongs to one task, which adds its outputs in the wave's order. */
static void add_results(void *context, uint32_t part, uint32_t thread) {
    (void)thread;
    const expert_job *job = context;
    uint64_t rows = job->rows, first = rows * part / job->parts, end = rows * (part + 1) / job->parts;
    for (uint32_t index = 0; index < job->wave_tiles; index++) {
        for (uint32_t r = 0; r < job->wave[index].rows; r++) {
            const assignment *s = &job->wave[index].assignments[r];
            if (s->row >= first && s->row < end)
                job->cpu->kernels->blend(buffer_row(job->op->out, s->row), 1,
                                         tile_row(job, job->results, job->result_stride, index, r), s->weight,
                                         job->width);
        }
    }
}

/* `group_bytes` is the size of the weights for one group of outputs, and `outputs` is the number that a routed expert
 * has. */
static void run_products(expert_job *job, size_t outputs, size_t group_bytes, pool_task task) {
    size_t groups = outputs / job->cpu->kernels->lanes;
    size_t panel_bytes = job->stretches == job->wave_tiles ? STREAM_PANEL_BYTES : REUSE_PANEL_BYTES;
    size_t for_threads = ceil_div((size_t)pool_threads(job->cpu->pool) * TASKS_PER_THREAD, job->stretches);
    job->parts = (uint32_t)MIN(groups, MAX(ceil_div(groups * group_bytes, panel_bytes), for_threads));
    pool_for(job->cpu->pool, job->stretches * job->parts, task, job);
}

static void run_wave(expert_job *job) {
    const backend_ffn *routed = &job->experts->routed;
    size_t assignments = 0;
    job->stretches = 0;
    for (uint32_t i = 0; i < job->wave_tiles; assignments += job->wave[i++].rows)
        if (!i || job->wave[i].assignments->expert != job->wave[i - 1].assignments->expert)
            job->stretch_starts[job->stretches++] = i;
    job->stretch_starts[job->stretches] = job->wave_tiles;

    pool_for(job->cpu->pool, job->wave_tiles, gather_tile, job);
    size_t gate_bytes = routed->gate.matrix ? routed->gate.matrix->group_bytes : 0;
    run_products(job, job->experts->shape.width, routed->up.matrix->group_bytes + gate_bytes, multiply_up);
    pool_for(job->cpu->pool, job->wave_tiles, prepare_hidden, job);
    run_products(job, job->width, routed->down.matrix->group_bytes, multiply_down);
    job->parts = (uint32_t)MIN(job->rows, ceil_div(assignments * job->width, ADD_TASK_VALUES));
    pool_for(job->cpu->pool, job->parts, add_results, job);
}

/* ---- Working memory ---- */

/* Hands out pieces of a mapping, or only counts them while there is none. */
typedef struct {
    uint8_t *data;
    size_t used;
} carver;

static void *carve(carver *c, size_t count, size_t size) {
    void *piece = c->data ? c->data + c->used : NULL;
    c->used += round_up(count * size, 64);
    return piece;
}

static size_t lay_out(expert_job *job, carver c, size_t hidden_width) {
    size_t assignments = (size_t)job->rows * job->experts_per_row, experts = job->experts->shape.count + 1;
    size_t tile_rows = job->cpu->kernels->tile_rows, tiles = MIN(assignments, assignments / tile_rows + experts);
    size_t wave_tiles = MIN(tiles, WAVE_ROWS / tile_rows);
    job->chosen = carve(&c, assignments, sizeof(assignment));
    job->sorted = carve(&c, assignments, sizeof(assignment));
    job->counts = carve(&c, experts, sizeof(uint32_t));
    job->tiles = carve(&c, tiles, sizeof(tile));
    job->stretch_starts = carve(&c, wave_tiles + 1, sizeof(uint32_t));
    for (input_kind kind = 0; kind < INPUT_KINDS; kind++) {
        size_t cols = MAX(job->row_kinds[kind] ? job->width : 0, job->hidden_kinds[kind] ? hidden_width : 0);
        job->input_strides[kind] = cpu_tile_bytes(job->cpu, cols, kind);
        job->inputs[kind] = carve(&c, wave_tiles, job->input_strides[kind]);
    }
    job->hidden = carve(&c, wave_tiles * tile_rows, job->hidden_stride * sizeof(float));
    job->results = carve(&c, wave_tiles * tile_rows, job->result_stride * sizeof(float));
    return c.used;
}

static bool reserve(cpu_backend *cpu, expert_job *job, size_t row_tiles) {
    const backend_experts *all = job->experts;
    size_t hidden_width = MAX(all->shape.width, all->shared.up.matrix ? all->shared.up.matrix->packed.rows : 0);
    const backend_ffn *const sets[] = {&all->routed, &all->shared};
    for (size_t i = 0; i < COUNT_OF(sets) && sets[i]->up.matrix; i++) {
        job->row_kinds[sets[i]->up.matrix->input] = job->hidden_kinds[sets[i]->down.matrix->input] = true;
        if (sets[i]->gate.matrix) job->row_kinds[sets[i]->gate.matrix->input] = true;
    }
    job->hidden_stride = cpu_row_stride(hidden_width);
    job->result_stride = cpu_row_stride(job->width);
    for (input_kind kind = 0; kind < INPUT_KINDS; kind++)
        if (job->row_kinds[kind] &&
            !cpu_reserve(cpu, &cpu->inputs[kind], row_tiles * cpu_tile_bytes(cpu, job->width, kind)))
            return false;
    size_t routing_bytes = job->width * sizeof(float) + routing_scratch_bytes(&all->shape);
    if (!cpu_reserve_per_thread(cpu, MAX(routing_bytes, cpu->kernels->tile_rows * hidden_width * sizeof(float))) ||
        !cpu_reserve(cpu, &cpu->scratch[0], lay_out(job, (carver){0}, hidden_width)))
        return false;
    lay_out(job, (carver){cpu->scratch[0].data, 0}, hidden_width);
    return true;
}

void cpu_experts(cpu_backend *cpu, const backend_op *op) {
    const backend_experts *all = &op->experts.weights;
    expert_job job = {cpu,
                      &op->experts,
                      all,
                      op->rows,
                      all->shape.used + (all->shared.up.matrix != NULL),
                      .width = op->experts.in->cols};
    uint32_t row_tiles = (uint32_t)ceil_div(op->rows, cpu->kernels->tile_rows);
    if (!reserve(cpu, &job, row_tiles)) return;
    pool_for(cpu->pool, row_tiles, route_tile, &job);
    uint32_t tiles = sort_into_tiles(&job);
    for (uint32_t done = 0; done < tiles; done += job.wave_tiles) {
        job.wave = job.tiles + done;
        job.wave_tiles = MIN(tiles - done, WAVE_ROWS / cpu->kernels->tile_rows);
        run_wave(&job);
    }
}
