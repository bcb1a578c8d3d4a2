/* Reads weights and repacks them, on every thread, through buffers small enough to stay in cache. */
#include <stdatomic.h>

#include "backend/cpu/state.h"
#include "base/mem.h"
#include "base/pool_lock.h"

enum { READ_BYTES = 128 << 10 };

pl_status cpu_pack_groups(const weight_tensor *tensor, size_t first_group, size_t groups, const packed_matrix *to,
                          size_t to_group, void *rows, pl_error *error) {
    size_t first = first_group * to->lanes, group_bytes = quant_row_bytes(tensor->traits, tensor->cols) * to->lanes;
    TRY(tensor->read(tensor, (uint32_t)first, (uint32_t)MIN(groups * to->lanes, tensor->rows - first), rows, error));
    for (size_t i = 0; i < groups; i++) packed_write_group(to, to_group + i, (uint8_t *)rows + i * group_bytes);
    return PL_OK;
}

backend_matrix *cpu_plan_matrix(cpu_backend *cpu, const weight_tensor *tensor, arena *from) {
    backend_matrix *matrix = cpu_allocate(cpu, sizeof *matrix);
    if (!matrix) return NULL;
    packed_matrix *packed = &matrix->packed;
    *packed = packed_matrix_plan(tensor->traits->type, tensor->rows, tensor->cols, cpu->kernels->lanes,
                                 packed_prefers_streams());
    packed->data = cpu_allocate_in(cpu, from, packed->bytes);
    matrix->input = packed_format_of(packed->type).input;
    matrix->group_bytes = quant_row_bytes(tensor->traits, tensor->cols) * packed->lanes;
    return packed->data ? matrix : NULL;
}

typedef struct {
    const cpu_backend *cpu;
    const weight_tensor *tensor;
    const packed_matrix *matrix;
    size_t first_group, end_group, groups_per_task;
    atomic_bool failed;
    pl_error error; /* written by whoever sets `failed` */
} load_job;

static void load_groups(void *context, uint32_t task, uint32_t thread) {
    load_job *job = context;
    if (atomic_load(&job->failed)) return;
    size_t first = job->first_group + task * job->groups_per_task;
    pl_error error;
    pl_status status = cpu_pack_groups(job->tensor, first, MIN(job->groups_per_task, job->end_group - first),
                                       job->matrix, first, cpu_thread_space(job->cpu, thread), &error);
    if (status != PL_OK && !atomic_exchange(&job->failed, true)) job->error = error;
}

pl_status cpu_fill_matrix(cpu_backend *cpu, const backend_matrix *matrix, const weight_tensor *tensor,
                          size_t first_group, size_t end_group, pl_error *error) {
    size_t groups = end_group - first_group;
    size_t per_task = MAX(ceil_div(READ_BYTES, matrix->group_bytes), tensor->rows_per_read / matrix->packed.lanes);
    load_job job = {cpu, tensor, &matrix->packed, first_group, end_group, .groups_per_task = MIN(per_task, groups)};
    if (!cpu_reserve_per_thread(cpu, job.groups_per_task * matrix->group_bytes)) return error_no_memory(error);
    pool_for_yielding(cpu->pool, (uint32_t)ceil_div(groups, job.groups_per_task), load_groups, &job);
    return job.failed ? error_set(error, job.error.status, "%s", job.error.message) : PL_OK;
}

pl_status cpu_load_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    const backend_matrix *matrix = cpu_plan_matrix(cpu, tensor, &cpu->general);
    if (!matrix) return error_no_memory(error);
    TRY(cpu_fill_matrix(cpu, matrix, tensor, 0, matrix->packed.groups, error));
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
