/* Computes with matrices that are not loaded yet, and loads them a slice at a time.
 *
 * A task that needs such weights reads them from the file and packs them into a *window*: a small matrix of the
 * thread's own, which stays in the processor's cache. The kernels cannot tell it from the whole matrix, so the bits are
 * the same. If a read fails, the task's outputs are left as they were, later operations are skipped, and `wait` says
 * why. */
#pragma once

#include "backend/cpu/state.h"

/* The backend's functions of these names. */
pl_status cpu_defer_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error);
pl_status cpu_load_more(backend *self, pl_error *error);
load_progress cpu_load_progress(const backend *self);

/* Whether a read has failed since the last deferred_take_failure, which gives its error. */
bool deferred_has_failed(const cpu_backend *cpu);
pl_status deferred_take_failure(cpu_backend *cpu, pl_error *error);

void deferred_free(cpu_backend *cpu);

/* For groups *first_group to *first_group + groups - 1 of a deferred matrix: returns a packed matrix that holds them,
 * and sets *first_group to their place in it. NULL if they could not be read. A thread's last two answers stay valid.
 */
const packed_matrix *deferred_fetch(const cpu_backend *cpu, const backend_matrix *matrix, size_t *first_group,
                                    size_t groups, uint32_t thread);

/* Points a product at its weights. Returns false if they could not be read. */
static inline bool cpu_find_weights(const cpu_backend *cpu, const backend_matrix *matrix, matmul_tile *product,
                                    uint32_t thread) {
    product->matrix = cpu->deferred && matrix->deferred
                          ? deferred_fetch(cpu, matrix, &product->first_group, product->groups, thread)
                          : &matrix->packed;
    return product->matrix;
}

/* Runs the matrix kernel. `product.matrix` is filled in here. */
static inline void cpu_multiply(const cpu_backend *cpu, const backend_matrix *matrix, matmul_tile product,
                                uint32_t thread) {
    if (cpu_find_weights(cpu, matrix, &product, thread)) cpu->kernels->matmul[product.matrix->type](&product);
}

/* Writes one row of a table as floats. */
void cpu_decode_row(const cpu_backend *cpu, const backend_matrix *table, uint32_t row, float *out, uint32_t thread);
