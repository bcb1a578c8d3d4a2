/* Matrix products: prepares the input rows once, then spreads panels of outputs over the threads. */
#include <string.h>

#include "backend/cpu/low_rank.h"
#include "backend/cpu/multiply.h"
#include "backend/cpu/ops.h"
#include "base/mem.h"

/* Each part of the rows unpacks the weights again, so it should have at least this many. */
enum { PART_ROWS = 64 };

typedef struct {
    const cpu_backend *cpu;
    const project_op *op;
    uint32_t rows;
    const ffn_up_op *ffn; /* NULL, or what turns the first product into a feed-forward network's hidden layer */
    bool uses[INPUT_KINDS];
    uint32_t rows_to_prepare; /* in one task: a tile, or half of one */
    uint32_t tiles, tiles_per_task, row_parts;
    uint32_t tiles_at_once; /* of a task's tiles: 1, unless the weights are unpacked */
    uint32_t panel_groups[OP_MAX_LINEARS], panels[OP_MAX_LINEARS];
    low_rank_job adapters;
} project_job;

static bool is_gated(const project_job *job) {
    return job->ffn && ffn_is_gated(job->ffn->activation);
}

static size_t tile_bytes(const project_job *job, input_kind kind) {
    return cpu_tile_bytes(job->cpu, job->op->in->cols, kind);
}

static uint32_t rows_in_tile(const project_job *job, uint32_t tile) {
    uint32_t tile_rows = job->cpu->kernels->tile_rows;
    return MIN(tile_rows, job->rows - tile * tile_rows);
}

static void prepare_rows(void *context, uint32_t task, uint32_t thread) {
    const project_job *job = context;
    const cpu_backend *cpu = job->cpu;
    const project_op *op = job->op;
    const uint32_t first = task * job->rows_to_prepare, tile = first / cpu->kernels->tile_rows;
    size_t cols = op->in->cols, padded = round_up(cols, RUN);
    for (uint32_t r = first; r < MIN(job->rows, first + job->rows_to_prepare); r++) {
        const float *row = buffer_row(op->in, r);
        if (op->norm.weight) {
            float *normalised = cpu_thread_space(cpu, thread);
            cpu_normalise(cpu, &op->norm, row, normalised);
            memset(normalised + cols, 0, (padded - cols) * sizeof *normalised);
            row = normalised;
        }
        for (input_kind kind = 0; kind < INPUT_KINDS; kind++) {
            if (!job->uses[kind]) continue;
            uint8_t *first_entry = cpu->inputs[kind].data + tile * tile_bytes(job, kind);
            cpu->kernels->prepare_input[kind](row, padded,
                                              first_entry + (r - tile * cpu->kernels->tile_rows) * input_bytes(kind));
        }
    }
}

/* Fills in `product`'s weights and inputs, and runs it. Its rows start at `tile`. */
static void multiply(const project_job *job, const backend_linear *linear, size_t first_group, uint32_t tile,
                     matmul_tile *product, uint32_t thread) {
    const backend_matrix *matrix = linear->matrix;
    const kernels *k = job->cpu->kernels;
    const size_t bytes = tile_bytes(job, matrix->input);
    product->first_group = first_group;
    product->inputs = job->cpu->inputs[matrix->input].data + tile * bytes;
    product->bias = linear->bias ? linear->bias->values + first_group * k->lanes : NULL;
    cpu_multiply_tiles(job->cpu, matrix, *product, bytes, thread);
    for (uint32_t row = 0; matrix->adapter && row < product->rows; row += k->tile_rows, tile++) {
        matmul_tile part = *product;
        part.rows = rows_in_tile(job, tile);
        part.out += row * part.out_stride;
        low_rank_add(&job->adapters, matrix->adapter, tile, part);
    }
}

/* As multiply, in runs of groups that are all on the shortlist or all off it. */
static void multiply_listed(const project_job *job, const backend_linear *linear, size_t first_group, uint32_t tile,
                            const matmul_tile *product, uint32_t thread) {
    const token_shortlist *list = job->op->shortlist;
    uint32_t lanes = job->cpu->kernels->lanes, first_token = (uint32_t)first_group * lanes;
    for (uint32_t start = 0, end = 0; start < product->groups; start = end) {
        bool is_listed = shortlist_has(list, first_token + start * lanes);
        while (end < product->groups && shortlist_has(list, first_token + end * lanes) == is_listed) end++;
        matmul_tile run = *product;
        run.groups = end - start;
        run.out += (size_t)start * lanes;
        if (is_listed) multiply(job, linear, first_group + start, tile, &run, thread);
        for (size_t row = 0; !is_listed && row < run.rows; row++)
            for (size_t i = 0; i < run.groups * lanes; i++) run.out[row * run.out_stride + i] = SHORTLIST_NO_LOGIT;
    }
}

static void activate(const project_job *job, size_t first_group, uint32_t tile, const matmul_tile *up,
                     uint32_t thread) {
    const ffn_up_op *ffn = job->ffn;
    size_t width = up->groups * job->cpu->kernels->lanes;
    float *gate = cpu_thread_space(job->cpu, thread);
    if (is_gated(job))
        multiply(job, &ffn->gate, first_group, tile,
                 &(matmul_tile){.groups = up->groups, .rows = up->rows, .out = gate, .out_stride = width}, thread);
    for (uint32_t r = 0; r < up->rows; r++)
        cpu_activate(job->cpu, ffn->activation, ffn->clamp, gate + r * width, up->out + r * up->out_stride, width);
}

static void multiply_panel(void *context, uint32_t task, uint32_t thread) {
    const project_job *job = context;
    const project_op *op = job->op;
    const kernels *k = job->cpu->kernels;
    uint32_t panel = task / job->row_parts, first_tile = task % job->row_parts * job->tiles_per_task, which = 0;
    while (panel >= job->panels[which]) panel -= job->panels[which++];
    size_t first_group = (size_t)panel * job->panel_groups[which];

    for (uint32_t tile = first_tile; tile < MIN(job->tiles, first_tile + job->tiles_per_task);
         tile += job->tiles_at_once) {
        matmul_tile product = {
            .groups = MIN(job->panel_groups[which], op->linears[which].matrix->packed.groups - first_group),
            .rows = MIN(job->tiles_at_once * k->tile_rows, job->rows - tile * k->tile_rows),
            .out = buffer_row(op->outs[which], tile * k->tile_rows) + first_group * k->lanes,
            .out_stride = op->outs[which]->stride,
            .add = op->adds,
        };
        if (op->shortlist)
            multiply_listed(job, &op->linears[which], first_group, tile, &product, thread);
        else
            multiply(job, &op->linears[which], first_group, tile, &product, thread);
        if (job->ffn) activate(job, first_group, tile, &product, thread);
    }
}

/* Returns the number of tasks. Rows are split too when there are too few panels for the threads. */
static uint32_t plan_tasks(project_job *job) {
    const project_op *op = job->op;
    const kernels *k = job->cpu->kernels;
    size_t wanted = (size_t)pool_threads(job->cpu->pool) * TASKS_PER_THREAD, groups = 0, panels = 0;
    size_t panel_bytes = job->tiles == 1 ? STREAM_PANEL_BYTES : REUSE_PANEL_BYTES;
    if (is_gated(job)) panel_bytes /= 2;
    uint32_t to_unpack = UINT32_MAX;
    for (uint32_t i = 0; i < op->count; i++) {
        groups += op->linears[i].matrix->packed.groups;
        if (job->tiles > 1) to_unpack = MIN(to_unpack, cpu_rows_to_unpack(job->cpu, op->linears[i].matrix));
    }
    const bool unpacks = job->rows >= to_unpack, is_wide = groups * k->lanes >= 2 * wanted * MANY_OUTPUTS;
    const size_t unpacked_groups = (is_wide ? MANY_OUTPUTS : UNPACKED_OUTPUTS) / k->lanes;
    for (uint32_t i = 0; i < op->count; i++) {
        const backend_matrix *matrix = op->linears[i].matrix;
        size_t fitting = panel_bytes / matrix->group_bytes;
        job->panel_groups[i] = (uint32_t)MAX(1, unpacks ? unpacked_groups : MIN(fitting, groups / wanted));
        job->panels[i] = (uint32_t)ceil_div(matrix->packed.groups, job->panel_groups[i]);
        panels += job->panels[i];
    }
    size_t parts = ceil_div(unpacks ? wanted : 4 * wanted, MAX(panels, 1));
    if (unpacks) parts = MAX(MIN(parts, job->rows / MAX(to_unpack, PART_ROWS)), ceil_div(job->rows, MANY_ROWS));
    job->tiles_per_task = (uint32_t)MAX(1, ceil_div(job->tiles, parts));
    job->tiles_at_once = unpacks ? job->tiles_per_task : 1;
    job->row_parts = (uint32_t)ceil_div(job->tiles, job->tiles_per_task);
    return (uint32_t)panels * job->row_parts;
}

static void include_matrix(project_job *job, const backend_matrix *matrix) {
    job->uses[matrix->input] = true;
    job->uses[INPUT_FLOAT] |= matrix->adapter != NULL;
    low_rank_include(&job->adapters, matrix);
}

static void run_products(cpu_backend *cpu, const project_op *op, uint32_t rows, const ffn_up_op *ffn) {
    project_job job = {cpu, op, rows, ffn, .tiles = (uint32_t)ceil_div(rows, cpu->kernels->tile_rows)};
    for (uint32_t i = 0; i < op->count; i++) include_matrix(&job, op->linears[i].matrix);
    if (is_gated(&job)) include_matrix(&job, ffn->gate.matrix);
    for (input_kind kind = 0; kind < INPUT_KINDS; kind++)
        if (job.uses[kind] && !cpu_reserve(cpu, &cpu->inputs[kind], job.tiles * tile_bytes(&job, kind))) return;
    uint32_t tasks = plan_tasks(&job);
    size_t gate_values =
        (size_t)job.panel_groups[0] * cpu->kernels->lanes * job.tiles_at_once * cpu->kernels->tile_rows;
    if (!cpu_reserve_multiply(cpu, rows)) return;
    if (!cpu_reserve_per_thread(cpu, MAX(gate_values, round_up(op->in->cols, RUN)) * sizeof(float))) return;
    job.rows_to_prepare = cpu->kernels->tile_rows;
    if (job.tiles < pool_threads(cpu->pool) && job.rows_to_prepare % 2 == 0) job.rows_to_prepare /= 2;
    pool_for(cpu->pool, (uint32_t)ceil_div(rows, job.rows_to_prepare), prepare_rows, &job);
    if (job.adapters.count && !low_rank_reduce(&job.adapters, cpu, rows)) return;
    pool_for(cpu->pool, tasks, multiply_panel, &job);
}

void cpu_project(cpu_backend *cpu, const backend_op *op) {
    run_products(cpu, &op->project, op->rows, NULL);
}

void cpu_ffn_up(cpu_backend *cpu, const backend_op *op) {
    const ffn_up_op *ffn = &op->ffn_up;
    run_products(cpu, &(project_op){ffn->in, ffn->norm, 1, {ffn->up}, .outs = {ffn->out}}, op->rows, ffn);
}
