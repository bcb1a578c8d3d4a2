/* A mixture of experts on the CPU. Rows are sorted by expert into tiles, so that each expert's weights are read once.
 *
 * The tiles are processed a *wave* at a time, which bounds the working memory. The experts' outputs are added to a row
 * in the order of their numbers, with the shared expert last, so the bits do not depend on where a wave ends.
 * Nor do they depend on the order of the products within a wave: where experts are read from their file
 * (expert_stream.h), those in memory go first, and the others as they arrive. */
#include <string.h>

#include "backend/cpu/expert_stream.h"
#include "backend/cpu/multiply.h"
#include "backend/cpu/ops.h"
#include "backend/cpu/routing.h"
#include "base/mem.h"

_Static_assert((int)OP_WIDTH_UNIT % (int)RUN == 0, "an expert starts at a group, and its rows need no padding");

enum { WAVE_ROWS = 512, ADD_TASK_VALUES = 32 << 10 };

typedef struct {
    const assignment *assignments; /* all of one expert */
    uint32_t rows;
} tile;

/* A wave's tiles for one expert. */
typedef struct {
    uint32_t first_tile, end_tile;
    expert_source source; /* the slot is the expert's place in the stacked matrices */
} stretch;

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

    /* The current wave, and those of its stretches that are being multiplied. Each product is cut into `parts` tasks.
     */
    const tile *wave;
    stretch *wave_stretches, *stretches;
    uint32_t wave_tiles, stretch_count, parts;
    size_t unit_groups;                   /* a task has a multiple of these */
    uint32_t *active_tiles, active_count; /* the tiles of `stretches` */
    size_t packing_at;                    /* where a thread's space has room to pack weights */
    uint8_t *inputs[INPUT_KINDS];         /* by tile: the rows, and later their hidden values */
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

/* With several rows, a kernel may compute one beyond the last, whose integers must not be another operation's
 * leftovers: they could overflow. */
static void clear_next_row(const expert_job *job, uint32_t index, input_kind kind, size_t cols) {
    size_t rows = job->wave[index].rows, bytes = input_bytes(kind), step = job->cpu->kernels->tile_rows * bytes;
    if (rows == 1 || rows == job->cpu->kernels->tile_rows) return;
    for (size_t at = rows * bytes, end = cpu_tile_bytes(job->cpu, cols, kind); at < end; at += step)
        memset(tile_inputs(job, kind, index) + at, 0, bytes);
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
    clear_next_row(job, index, kind, job->width);
}

static void gather_tile(void *context, uint32_t index, uint32_t thread) {
    (void)thread;
    const expert_job *job = context;
    const backend_ffn *matrices = expert_of(job, &job->wave[index]).matrices;
    const backend_matrix *up = matrices->up.matrix, *gate = matrices->gate.matrix;
    gather_rows(job, index, up->input);
    if (gate && gate->input != up->input) gather_rows(job, index, gate->input);
}

static void prepare_hidden(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const expert_job *job = context;
    uint32_t index = job->active_tiles[task];
    expert e = expert_of(job, &job->wave[index]);
    input_kind kind = e.matrices->down.matrix->input;
    for (uint32_t r = 0; r < job->wave[index].rows; r++)
        job->cpu->kernels->prepare_input[kind](tile_row(job, job->hidden, job->hidden_stride, index, r), e.hidden_width,
                                               tile_inputs(job, kind, index) + r * input_bytes(kind));
    clear_next_row(job, index, kind, e.hidden_width);
}

/* What a task multiplies: some groups of one expert's outputs, for a stretch of tiles. */
typedef struct {
    expert expert;
    const stretch *stretch;
    size_t expert_groups, first_group, groups;
    size_t first_output, outputs;
    uint8_t *packing; /* the thread's room for weights that are not kept */
    uint32_t thread;
} panel;

static panel panel_of(const expert_job *job, uint32_t task, uint32_t thread, bool is_down) {
    const stretch *s = &job->stretches[task / job->parts];
    expert e = expert_of(job, &job->wave[s->first_tile]);
    size_t lanes = job->cpu->kernels->lanes, groups = (is_down ? job->width : e.hidden_width) / lanes;
    size_t part = task % job->parts, unit = job->unit_groups, units = ceil_div(groups, unit);
    size_t first = units * part / job->parts * unit, end = MIN(groups, units * (part + 1) / job->parts * unit);
    uint8_t *packing = (uint8_t *)cpu_thread_space(job->cpu, thread) + job->packing_at;
    return (panel){e, s, groups, first, end - first, first * lanes, (end - first) * lanes, packing, thread};
}

/* A panel's share of one matrix. */
typedef struct {
    backend_matrix matrix;
    size_t first_group;
    const float *bias;
} panel_weights;

/* An expert that has just been read is packed here, a panel at a time, so that the product finds it in the processor's
 * cache. One that is not to be kept never goes further than that. */
static panel_weights weights_of(panel *p, backend_linear linear, stack_kind kind) {
    expert_source source = p->stretch->source;
    panel_weights w = {.matrix = *linear.matrix};
    packed_matrix *packed = &w.matrix.packed;
    if (linear.bias)
        w.bias = linear.bias->values + p->expert.index * p->expert_groups * packed->lanes + p->first_output;
    /* Each expert has its own bias, which is rarely in the cache. It can arrive while the weights are multiplied. */
    for (size_t i = 0; w.bias && i < p->outputs; i += 64 / sizeof *w.bias) __builtin_prefetch(w.bias + i);
    if (source.slot != NO_SLOT) {
        w.first_group = source.slot * p->expert_groups + p->first_group;
    } else {
        *packed = packed_matrix_plan(packed->type, (uint32_t)p->outputs, packed->cols, packed->lanes, false);
        packed->data = p->packing;
        p->packing += round_up(packed->bytes, 64);
    }
    for (size_t g = 0; source.rows && g < p->groups; g++)
        packed_write_group(packed, w.first_group + g,
                           source.rows->rows[kind] + (p->first_group + g) * w.matrix.group_bytes);
    return w;
}

/* Only the last tile of a stretch can be short. */
static uint32_t rows_in(const expert_job *job, uint32_t first_tile, uint32_t end_tile) {
    return (end_tile - 1 - first_tile) * job->cpu->kernels->tile_rows + job->wave[end_tile - 1].rows;
}

static void multiply(const expert_job *job, const panel *p, const panel_weights *w, uint32_t first_tile, uint32_t rows,
                     float *out, size_t stride) {
    const input_kind kind = w->matrix.input;
    cpu_multiply_tiles(job->cpu, &w->matrix,
                       (matmul_tile){NULL, w->first_group, p->groups, tile_inputs(job, kind, first_tile), rows, w->bias,
                                     .out = out, .out_stride = stride},
                       job->input_strides[kind], p->thread);
}

/* Thread 0 is the one that submits operations, so it may use the reader. Looking between tasks tells when the disk
 * finished, and not just when the products did. */
static void watch_reads(const expert_job *job, uint32_t thread) {
    if (job->experts->stream && thread == 0) expert_reader_poll(job->cpu->expert_reader);
}

static void multiply_up(void *context, uint32_t task, uint32_t thread) {
    const expert_job *job = context;
    const expert_config *shape = &job->experts->shape;
    watch_reads(job, thread);
    panel p = panel_of(job, task, thread, false);
    if (!p.groups) return;
    bool is_gated = ffn_is_gated(shape->activation);
    const panel_weights ups = weights_of(&p, p.expert.matrices->up, STACK_UP);
    const panel_weights gates = is_gated ? weights_of(&p, p.expert.matrices->gate, STACK_GATE) : ups;
    float *gate = cpu_thread_space(job->cpu, thread);
    const size_t gate_tile_bytes = job->cpu->kernels->tile_rows * p.outputs * sizeof *gate;
    const uint32_t at_once = job->unit_groups > 1 ? (uint32_t)(job->packing_at / gate_tile_bytes) : 1;
    for (uint32_t index = p.stretch->first_tile; index < p.stretch->end_tile; index += at_once) {
        const uint32_t rows = rows_in(job, index, MIN(index + at_once, p.stretch->end_tile));
        float *up = tile_row(job, job->hidden, job->hidden_stride, index, 0) + p.first_output;
        multiply(job, &p, &ups, index, rows, up, job->hidden_stride);
        if (is_gated) multiply(job, &p, &gates, index, rows, gate, p.outputs);
        for (uint32_t r = 0; r < rows; r++)
            cpu_activate(job->cpu, shape->activation, shape->clamp, gate + r * p.outputs, up + r * job->hidden_stride,
                         p.outputs);
    }
}

static void multiply_down(void *context, uint32_t task, uint32_t thread) {
    const expert_job *job = context;
    watch_reads(job, thread);
    panel p = panel_of(job, task, thread, true);
    if (!p.groups) return;
    const panel_weights downs = weights_of(&p, p.expert.matrices->down, STACK_DOWN);
    const uint32_t first = p.stretch->first_tile;
    multiply(job, &p, &downs, first, rows_in(job, first, p.stretch->end_tile),
             tile_row(job, job->results, job->result_stride, first, 0) + p.first_output, job->result_stride);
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

static bool any_unpacks(const expert_job *job, bool is_down) {
    for (const stretch *s = job->stretches; s < job->stretches + job->stretch_count; s++) {
        const backend_ffn *matrices = expert_of(job, &job->wave[s->first_tile]).matrices;
        const backend_matrix *matrix = is_down ? matrices->down.matrix : matrices->up.matrix;
        if (rows_in(job, s->first_tile, s->end_tile) >= cpu_rows_to_unpack(job->cpu, matrix)) return true;
    }
    return false;
}

/* `group_bytes` is the size of the weights for one group of outputs, and `outputs` is the number that a routed expert
 * has. */
static void run_products(expert_job *job, size_t outputs, size_t group_bytes, pool_task task) {
    size_t groups = outputs / job->cpu->kernels->lanes;
    size_t panel_bytes = job->stretch_count == job->active_count ? STREAM_PANEL_BYTES : REUSE_PANEL_BYTES;
    size_t for_threads = ceil_div((size_t)pool_threads(job->cpu->pool) * TASKS_PER_THREAD, job->stretch_count);
    job->unit_groups = any_unpacks(job, task == multiply_down) ? UNPACKED_OUTPUTS / job->cpu->kernels->lanes : 1;
    job->parts = (uint32_t)MIN(ceil_div(groups, job->unit_groups),
                               MAX(ceil_div(groups * group_bytes, panel_bytes), for_threads));
    pool_for(job->cpu->pool, job->stretch_count * job->parts, task, job);
}

static void list_active_tiles(expert_job *job) {
    job->active_count = 0;
    for (const stretch *s = job->stretches; s < job->stretches + job->stretch_count; s++)
        for (uint32_t index = s->first_tile; index < s->end_tile; index++)
            job->active_tiles[job->active_count++] = index;
}

static void run_stretches(expert_job *job) {
    const backend_ffn *routed = &job->experts->routed;
    if (!job->stretch_count) return;
    list_active_tiles(job);
    size_t gate_bytes = routed->gate.matrix ? routed->gate.matrix->group_bytes : 0;
    run_products(job, job->experts->shape.width, routed->up.matrix->group_bytes + gate_bytes, multiply_up);
    pool_for(job->cpu->pool, job->active_count, prepare_hidden, job);
    run_products(job, job->width, routed->down.matrix->group_bytes, multiply_down);
}

static uint32_t expert_in(const expert_job *job, const stretch *s) {
    return job->wave[s->first_tile].assignments->expert;
}

static bool is_routed(const expert_job *job, const stretch *s) {
    return expert_in(job, s) < job->experts->shape.count;
}

/* Moves the stretches whose experts are at hand to the front of the `left` that remain, and counts them. */
static uint32_t take_arrived(cpu_backend *cpu, const expert_job *job, uint32_t left) {
    uint32_t taken = 0;
    expert_reader_poll(cpu->expert_reader);
    for (stretch *s = job->stretches; s < job->stretches + left; s++) {
        if (is_routed(job, s) && !expert_stream_take(cpu, job->experts->stream, expert_in(job, s), &s->source))
            continue;
        stretch arrived = *s;
        *s = job->stretches[taken];
        job->stretches[taken++] = arrived;
    }
    return taken;
}

/* Returns false if an expert cannot be read. */
static bool run_as_they_arrive(cpu_backend *cpu, expert_job *job) {
    expert_stream *stream = job->experts->stream;
    for (uint32_t left = job->stretch_count; left; left -= job->stretch_count, job->stretches += job->stretch_count) {
        while (!(job->stretch_count = take_arrived(cpu, job, left)))
            if (!expert_stream_wait(cpu, stream)) return false;
        run_stretches(job);
        for (const stretch *s = job->stretches; s < job->stretches + job->stretch_count; s++)
            if (is_routed(job, s))
                expert_stream_done(cpu, stream, expert_in(job, s), rows_in(job, s->first_tile, s->end_tile));
    }
    return true;
}

static bool run_wave(cpu_backend *cpu, expert_job *job) {
    size_t assignments = 0;
    job->stretches = job->wave_stretches;
    job->stretch_count = 0;
    for (uint32_t i = 0; i < job->wave_tiles; assignments += job->wave[i++].rows) {
        if (!i || job->wave[i].assignments->expert != job->wave[i - 1].assignments->expert)
            job->stretches[job->stretch_count++] =
                (stretch){i, .source.slot = (uint32_t)expert_of(job, &job->wave[i]).index};
        job->stretches[job->stretch_count - 1].end_tile = i + 1;
    }

    pool_for(cpu->pool, job->wave_tiles, gather_tile, job);
    if (!job->experts->stream)
        run_stretches(job);
    else if (!run_as_they_arrive(cpu, job))
        return false;
    job->parts = (uint32_t)MIN(job->rows, ceil_div(assignments * job->width, ADD_TASK_VALUES));
    pool_for(cpu->pool, job->parts, add_results, job);
    return true;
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
    job->wave_stretches = carve(&c, wave_tiles, sizeof(stretch));
    job->active_tiles = carve(&c, wave_tiles, sizeof(uint32_t));
    for (input_kind kind = 0; kind < INPUT_KINDS; kind++) {
        size_t cols = MAX(job->row_kinds[kind] ? job->width : 0, job->hidden_kinds[kind] ? hidden_width : 0);
        job->input_strides[kind] = cpu_tile_bytes(job->cpu, cols, kind);
        job->inputs[kind] = carve(&c, wave_tiles, job->input_strides[kind]);
    }
    job->hidden = carve(&c, wave_tiles * tile_rows, job->hidden_stride * sizeof(float));
    job->results = carve(&c, wave_tiles * tile_rows, job->result_stride * sizeof(float));
    return c.used;
}

/* The most that a task packs for itself. run_products cuts a panel at most two units beyond REUSE_PANEL_BYTES. */
static size_t packing_bytes(const backend_experts *all) {
    const backend_matrix *const matrices[] = {all->routed.up.matrix, all->routed.gate.matrix, all->routed.down.matrix};
    size_t bytes = 0;
    for (size_t i = 0; all->stream && i < COUNT_OF(matrices); i++) {
        if (!matrices[i]) continue;
        const packed_matrix *m = &matrices[i]->packed;
        uint32_t groups =
            (uint32_t)ceil_div(REUSE_PANEL_BYTES, matrices[i]->group_bytes) + 2 * UNPACKED_OUTPUTS / m->lanes;
        bytes += round_up(packed_matrix_plan(m->type, groups * m->lanes, m->cols, m->lanes, false).bytes, 64);
    }
    return bytes;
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
    size_t gate_values = MAX(cpu->kernels->tile_rows * hidden_width, MIN(job->rows, WAVE_ROWS) * MANY_OUTPUTS);
    job->packing_at = round_up(gate_values * sizeof(float), 64);
    if (!cpu_reserve_multiply(cpu, job->rows) ||
        !cpu_reserve_per_thread(cpu, MAX(routing_bytes, job->packing_at + packing_bytes(all))) ||
        !cpu_reserve(cpu, &cpu->scratch[0], lay_out(job, (carver){0}, hidden_width)))
        return false;
    lay_out(job, (carver){cpu->scratch[0].data, 0}, hidden_width);
    return true;
}

static void begin_reading(cpu_backend *cpu, const expert_job *job, uint32_t tiles) {
    for (const tile *t = job->tiles; t < job->tiles + tiles; t++)
        if (t->assignments->expert < job->experts->shape.count)
            expert_stream_want(job->experts->stream, t->assignments->expert, t->rows);
    expert_stream_begin(cpu, job->experts->stream);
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
    if (all->stream) begin_reading(cpu, &job, tiles);
    for (uint32_t done = 0; done < tiles; done += job.wave_tiles) {
        job.wave = job.tiles + done;
        job.wave_tiles = MIN(tiles - done, WAVE_ROWS / cpu->kernels->tile_rows);
        if (!run_wave(cpu, &job)) return;
    }
}
