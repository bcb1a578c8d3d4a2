/* Reads weights, repacks them on every thread, and sends them to the device, a band of outputs at a time. */
#include <stdatomic.h>
#include <string.h>

#include "backend/cuda/repack.h"
#include "backend/cuda/state.h"

enum { BAND_BYTES = 32 << 20 };

typedef struct {
    const weight_tensor *tensor;
    const device_matrix *matrix;
    uint32_t first_group, groups; /* of the band */
    uint8_t *tiles, *thread_spaces;
    float *gains;
    size_t row_bytes, space_bytes;
    atomic_bool failed;
    pl_error error; /* written by whoever sets `failed` */
} band;

static void repack_group(void *context, uint32_t group, uint32_t thread) {
    band *b = context;
    const weight_tensor *tensor = b->tensor;
    uint32_t first = (b->first_group + group) * GROUP, count = MIN(GROUP, tensor->rows - first);
    float *floats = (float *)(b->thread_spaces + thread * b->space_bytes);
    uint8_t *rows = (uint8_t *)(floats + b->matrix->chunks * CHUNK), *tiles = b->tiles + group * b->matrix->tile_bytes;
    pl_error error;
    if (atomic_load(&b->failed)) return;
    if (tensor->read(tensor, first, count, rows, &error) != PL_OK) {
        if (!atomic_exchange(&b->failed, true)) b->error = error;
        return;
    }
    size_t stride = (size_t)b->groups * b->matrix->tile_bytes;
    for (uint32_t chunk = 0; chunk < b->matrix->chunks; chunk++)
        memset(tiles + chunk * stride, 0, b->matrix->tile_bytes);
    for (uint32_t i = 0; i < count; i++)
        b->gains[first + i] =
            repack_row(tensor->traits, rows + i * b->row_bytes, tensor->cols, i, tiles, stride, floats);
}

static void send_bands(cuda_backend *gpu, band *b) {
    const device_matrix *m = b->matrix;
    uint32_t most = (uint32_t)MIN(m->groups, ceil_div(BAND_BYTES, m->chunks * m->tile_bytes));
    b->tiles = cuda_reserve(gpu, &gpu->staging, PINNED, (size_t)most * m->chunks * m->tile_bytes);
    for (; b->first_group < m->groups && gpu->failure.status == PL_OK; b->first_group += most) {
        b->groups = MIN(most, m->groups - b->first_group);
        pool_for(gpu->pool, b->groups, repack_group, b);
        if (b->failed) cuda_fail(gpu, b->error.status, "%s", b->error.message);
        size_t bytes = (size_t)b->groups * m->tile_bytes;
        for (size_t chunk = 0; chunk < m->chunks; chunk++)
            cuda_copy(gpu, (uint8_t *)m->tiles + (chunk * m->groups + b->first_group) * m->tile_bytes,
                      b->tiles + chunk * bytes, bytes, cudaMemcpyHostToDevice, chunk + 1 == m->chunks);
    }
    cuda_copy(gpu, (float *)m->gains, b->gains, sizeof(float) * GROUP * m->groups, cudaMemcpyHostToDevice, true);
}

pl_status cuda_load_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error) {
    cuda_backend *gpu = (cuda_backend *)self;
    tile_format format = tile_format_of(tensor->traits->type);
    device_matrix m = {.groups = (uint32_t)ceil_div(tensor->rows, GROUP),
                       .chunks = (uint32_t)ceil_div(tensor->cols, CHUNK),
                       .format = TILE_FORMAT(format.bits, format.scales),
                       .tile_bytes = tile_bytes(format.bits, format.scales)};
    band b = {tensor, &m, .row_bytes = quant_row_bytes(tensor->traits, tensor->cols)};
    b.space_bytes = round_up(sizeof(float) * m.chunks * CHUNK + GROUP * b.row_bytes, 64);
    b.thread_spaces = mem_alloc(pool_threads(gpu->pool), b.space_bytes);
    b.gains = mem_zalloc(m.groups, GROUP * sizeof(float));
    if (!b.thread_spaces || !b.gains) cuda_fail(gpu, PL_ERR_MEMORY, "out of memory");
    m.tiles = cuda_allocate(gpu, ON_DEVICE, (size_t)m.groups * m.chunks * m.tile_bytes);
    m.gains = cuda_allocate(gpu, ON_DEVICE, sizeof(float) * GROUP * m.groups);
    backend_matrix *matrix = cuda_allocate(gpu, ON_HOST, sizeof *matrix);
    if (matrix) {
        send_bands(gpu, &b);
        *matrix = (backend_matrix){m, tensor->rows};
        *out = matrix;
    }
    mem_free(b.thread_spaces);
    mem_free(b.gains);
    return cuda_take_failure(gpu, error);
}

pl_status cuda_load_vector(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error) {
    cuda_backend *gpu = (cuda_backend *)self;
    float *values = cuda_allocate(gpu, ON_DEVICE, round_up(tensor->cols, CHUNK) * sizeof *values);
    float *staging = cuda_reserve(gpu, &gpu->staging, PINNED, tensor->cols * sizeof *values);
    backend_vector *vector = cuda_allocate(gpu, ON_HOST, sizeof *vector);
    if (vector) {
        TRY(tensor->read(tensor, 0, 1, staging, error));
        cuda_copy(gpu, values, staging, tensor->cols * sizeof *values, cudaMemcpyHostToDevice, true);
        vector->values = values;
        *out = vector;
    }
    return cuda_take_failure(gpu, error);
}

uint64_t cuda_weight_bytes(quant_type type, uint64_t parameters) {
    tile_format format = tile_format_of(type);
    return ceil_div(parameters, GROUP * CHUNK) * tile_bytes(format.bits, format.scales);
}
