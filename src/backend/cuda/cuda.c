/* The module's entry point: opens the device, and holds buffers, pages and slots. */
#include "backend/cuda/module.h"
#include "backend/cuda/state.h"

enum { LEAST_MAJOR = 8, BLOCK_RESERVED_SHARED = 1024 };

static pl_status create_buffer(backend *self, uint32_t rows, uint32_t cols, backend_buffer **out, pl_error *error) {
    cuda_backend *gpu = (cuda_backend *)self;
    float *values = cuda_allocate(gpu, ON_DEVICE, rows * round_up(cols, CHUNK) * sizeof *values);
    *out = cuda_allocate(gpu, ON_HOST, sizeof **out);
    if (*out) **out = (backend_buffer){{values, NULL, cols, (uint32_t)ceil_div(cols, CHUNK)}, .rows = rows};
    return cuda_take_failure(gpu, error);
}

static float *read_rows(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, size_t *stride) {
    cuda_backend *gpu = (cuda_backend *)self;
    *stride = (size_t)buffer->device.chunks * CHUNK;
    size_t bytes = rows * *stride * sizeof(float);
    float *values = cuda_reserve(gpu, &buffer->host, PINNED, bytes);
    if (bytes) cuda_copy(gpu, values, buffer->device.values + first_row * *stride, bytes, cudaMemcpyDeviceToHost, true);
    return cuda_take_failure(gpu, NULL) == PL_OK ? values : NULL;
}

/* This waits for the copy, because `values` may be pinned memory and the caller may reuse it on return. */
static void write_rows(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, const float *values,
                       size_t stride) {
    const device_rows *out = &buffer->device;
    buffer->halves_rows = 0;
    for (size_t i = 0; i < rows; i++)
        cuda_copy((cuda_backend *)self, out->values + (first_row + i) * out->chunks * CHUNK, values + i * stride,
                  out->cols * sizeof *values, cudaMemcpyHostToDevice, i + 1 == rows);
}

static pl_status create_state_pool(backend *self, const state_pool_shape *shape, backend_state_pool **out,
                                   pl_error *error) {
    cuda_backend *gpu = (cuda_backend *)self;
    if (shape->kind != STATE_KV)
        return error_set(error, PL_ERR_UNSUPPORTED, "the cuda backend keeps no recurrent state");
    if (shape->kv.type == KV_K12V8)
        return error_set(error, PL_ERR_UNSUPPORTED, "the cuda backend has no k12v8 cache; use --kv-type f16 or q8_0");
    size_t page_bytes = state_pool_page_bytes(shape), bytes;
    if (__builtin_mul_overflow(page_bytes, shape->page_count, &bytes)) bytes = SIZE_MAX / 2;
    uint8_t *pages = cuda_allocate(gpu, ON_DEVICE, bytes);
    *out = cuda_allocate(gpu, ON_HOST, sizeof **out);
    if (*out) **out = (backend_state_pool){shape->kv, shape->layers, pages, page_bytes};
    return cuda_take_failure(gpu, error);
}

static uint8_t *page_of(const backend_state_pool *kv, uint32_t page) {
    return kv->pages + page * kv->page_bytes;
}

static void copy_page(backend *self, backend_state_pool *kv, uint32_t from, uint32_t to) {
    cuda_copy((cuda_backend *)self, page_of(kv, to), page_of(kv, from), kv->page_bytes, cudaMemcpyDeviceToDevice,
              false);
}

static void read_page(backend *self, const backend_state_pool *kv, uint32_t page, void *out) {
    cuda_copy((cuda_backend *)self, out, page_of(kv, page), kv->page_bytes, cudaMemcpyDeviceToHost, true);
}

static void write_page(backend *self, backend_state_pool *kv, uint32_t page, const void *bytes) {
    cuda_copy((cuda_backend *)self, page_of(kv, page), bytes, kv->page_bytes, cudaMemcpyHostToDevice, true);
}

static pl_status create_slots(backend *self, uint32_t count, void **memory, void **queue, pl_error *error) {
    cuda_backend *gpu = (cuda_backend *)self;
    *memory = gpu->slots = cuda_allocate(gpu, ON_DEVICE, count * sizeof *gpu->slots);
    *queue = gpu->stream;
    if (cuda_reserve(gpu, &gpu->slot_copy.arriving, PINNED, count * sizeof *gpu->slots)) gpu->slot_count = count;
    return cuda_take_failure(gpu, error);
}

static const pl_token *slots(backend *self) {
    return ((cuda_backend *)self)->slot_copy.arrived.data;
}

static const pick_result *picked(backend *self) {
    return ((cuda_backend *)self)->results.arrived.data;
}

static device_span span(backend *self) {
    return ((cuda_backend *)self)->span;
}

static uint64_t free_memory(backend *self) {
    (void)self;
    size_t free_bytes = 0, total;
    return cudaMemGetInfo(&free_bytes, &total) == cudaSuccess ? free_bytes : 0;
}

static void destroy(backend *self) {
    cuda_backend *gpu = (cuda_backend *)self;
    if (gpu->stream) cudaStreamSynchronize(gpu->stream);
    cuda_release_graphs(gpu);
    cuda_release_memory(gpu);
    cudaEvent_t events[] = {gpu->origin, gpu->began, gpu->ended};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i]) cudaEventDestroy(events[i]);
    if (gpu->stream) cudaStreamDestroy(gpu->stream);
    mem_free(gpu->queued.launches);
    mem_free(gpu->blocks);
    mem_free(gpu);
}

/* Every kernel asks for the same split between L1 and shared memory, because kernels with different splits cannot
 * overlap. */
static void configure_kernels(cuda_backend *gpu) {
    const void *kernels[] = {
        prepare_kernel(),
        streamed_product_kernel(INPUTS_FEW),
        streamed_product_kernel(INPUTS_NARROW),
        streamed_product_kernel(INPUTS_WIDE),
        tiled_product_kernel(),
        store_kv_kernel(false),
        store_kv_kernel(true),
        attention_kernel(false, false),
        attention_kernel(false, true),
        attention_kernel(true, false),
        attention_kernel(true, true),
        embed_kernel(),
        rotary_kernel(),
        copy_kernel(),
        norm_kernel(),
        convolve_kernel(),
        summarise_kernel(),
        choose_kernel(),
    };
    gpu->most_shared = (uint32_t)gpu->device.sharedMemPerBlockOptin;
    gpu->half_shared = (uint32_t)gpu->device.sharedMemPerMultiprocessor / 2 - BLOCK_RESERVED_SHARED;
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        cuda_check(gpu,
                   cudaFuncSetAttribute(kernels[i], cudaFuncAttributeMaxDynamicSharedMemorySize, (int)gpu->most_shared),
                   "load its kernels");
        cuda_check(gpu, cudaFuncSetAttribute(kernels[i], cudaFuncAttributePreferredSharedMemoryCarveout, 100),
                   "load its kernels");
    }
    /* Kernels built for an older GPU do not wait for each other, even on a newer one. */
    struct cudaFuncAttributes built = {0};
    cuda_check(gpu, cudaFuncGetAttributes(&built, kernels[0]), "load its kernels");
    gpu->overlaps = built.ptxVersion >= 90;
}

static pl_status open_device(cuda_backend *gpu, pl_error *error) {
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || !count)
        return error_set(error, PL_ERR_UNSUPPORTED, "no CUDA device can be used: %s",
                         status == cudaSuccess ? "none was found" : cudaGetErrorString(status));
    cuda_check(gpu, cudaSetDevice(0), "open the device");
    cuda_check(gpu, cudaGetDeviceProperties(&gpu->device, 0), "describe the device");
    TRY(cuda_take_failure(gpu, error));
    if (gpu->device.major < LEAST_MAJOR)
        return error_set(error, PL_ERR_UNSUPPORTED, "%s has compute capability %d.%d, and the CUDA backend needs %d.0",
                         gpu->device.name, gpu->device.major, gpu->device.minor, LEAST_MAJOR);
    configure_kernels(gpu);
    cuda_check(gpu, cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking), "make a stream");
    cudaEvent_t *events[] = {&gpu->origin, &gpu->began, &gpu->ended};
    for (size_t i = 0; i < COUNT_OF(events); i++) cuda_check(gpu, cudaEventCreate(events[i]), "make an event");
    if (gpu->failure.status == PL_OK) cuda_check(gpu, cudaEventRecord(gpu->origin, gpu->stream), "record an event");
    return cuda_take_failure(gpu, error);
}

static pl_status create(pool *threads, backend **out, pl_error *error) {
    cuda_backend *gpu = mem_zalloc(1, sizeof *gpu);
    if (!gpu) return error_no_memory(error);
    gpu->base = (backend){
        .name = "cuda",
        .default_kv = KV_F16,
        .model = gpu->device.name,
        .supports = cuda_supports,
        .load_matrix = cuda_load_matrix,
        .load_vector = cuda_load_vector,
        .create_buffer = create_buffer,
        .create_state_pool = create_state_pool,
        .submit = cuda_submit,
        .copy_page = copy_page,
        .wait = cuda_wait,
        .read = read_rows,
        .write = write_rows,
        .read_page = read_page,
        .write_page = write_page,
        .destroy = destroy,
        .flush = cuda_flush,
        .create_slots = create_slots,
        .slots = slots,
        .picked = picked,
        .span = span,
        .free_memory = free_memory,
        .weight_bytes = cuda_weight_bytes,
    };
    gpu->pool = threads;
    pl_status status = open_device(gpu, error);
    if (status == PL_OK)
        *out = &gpu->base;
    else
        destroy(&gpu->base);
    return status;
}

__attribute__((visibility("default"))) const cuda_module paceline_cuda_module = {CUDA_MODULE_STAMP, create};
