/* Reads weights and repacks them, on every thread, through buffers small enough to stay in cache. */
#include <stdatomic.h>

#include "backend/cpu/state.h"
#include "base/mem.h"
#include "base/pool_lock.h"

enum { READ_BYTES = 128 << 10 };

typedef struct {
    const cpu_backend *cpu;
    const weight_tensor *tensor;
    const packed_matrix *matrix;
    uint32_t groups_per_task;
    atomic_bool failed;
    pl_error error; /* written by whoever sets `failed` */
} load_job;

static void load_groups(void *context, uint32_t task, uint32_t thread) {
    load_job *job = context;
    if (atomic_load(&job->failed)) return;
    const packed_matrix *matrix = job->matrix;
    uint32_t lanes = job->cpu->kernels->lanes, first = task * job->groups_per_task * lanes;
    uint32_t count = MIN(job->groups_per_task * lanes, matrix->rows - first);
    uint8_t *rows = cpu_thread_space(job->cpu, thread);
    pl_error error;
    if (job->tensor->read(job->tensor, first, count, rows, &error) != PL_OK) {
        if (!atomic_exchange(&job->failed, true)) job->error = error;
        return;
    }
    size_t row_bytes = quant_row_bytes(job->tensor->traits, matrix->cols);
    for (uint32_t row = 0; row < count; row += lanes)
        packed_write_group(matrix, (first + row) / lanes, rows + row * row_bytes);
}

pl_status cpu_load_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    backend_matrix *matrix = cpu_allocate(cpu, sizeof *matrix);
    if (!matrix) return error_no_memory(error);
    packed_matrix *packed = &matrix->packed;
    *packed = packed_matrix_plan(tensor->traits->type, tensor->rows, tensor->cols, cpu->kernels->lanes,
                                 packed_prefers_streams());
    packed->data = cpu_allocate(cpu, packed->bytes);
    matrix->input = packed_format_of(packed->type).input;
    matrix->group_bytes = quant_row_bytes(tensor->traits, tensor->cols) * packed->lanes;

    size_t groups_per_task = MAX(ceil_div(READ_BYTES, matrix->group_bytes), tensor->rows_per_read / packed->lanes);
    load_job job = {cpu, tensor, packed, .groups_per_task = (uint32_t)MIN(groups_per_task, packed->groups)};
    if (!packed->data || !cpu_reserve_per_thread(cpu, job.groups_per_task * matrix->group_bytes))
        return error_no_memory(error);
    pool_for_yielding(cpu->pool, (uint32_t)ceil_div(packed->groups, job.groups_per_task), load_groups, &job);
    if (job.failed) return error_set(error, job.error.status, "%s", job.error.message);
    *out = matrix;
    return PL_OK;
}

pl_status cpu_adapt_matrix(backend *self, const backend_matrix *base, const weight_adapter *adapter,
                           const backend_matrix **out, pl_error *error) {
    backend_matrix *matrix = cpu_allocate((cpu_backend *)self, sizeof *matrix);
    matrix_adapter *loaded = cpu_allocate((cpu_backend *)self, sizeof *loaded);
    if (!matrix || !loaded) return error_no_memory(error);
    loaded->scale = adapter->scale;
    TRY(cpu_load_matrix(self, adapter->down, &loaded->down, error));
    TRY(cpu_load_matrix(self, adapter->up, &loaded->up, error));
    *matrix = *base;
    matrix->adapter = loaded;
    *out = matrix;
    return PL_OK;
}

pl_status cpu_load_vector(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    backend_vector *vector = cpu_allocate(cpu, sizeof *vector);
    float *values = cpu_allocate(cpu, round_up(tensor->cols, RUN) * sizeof *values);
    if (!vector || !values) return error_no_memory(error);
    *vector = (backend_vector){values, tensor->cols};
    *out = vector;
    return tensor->read(tensor, 0, 1, values, error);
}
