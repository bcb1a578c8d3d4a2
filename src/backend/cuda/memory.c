/* Allocations, copies, and the failures of CUDA's calls. */
#include "backend/cuda/state.h"

bool cuda_check(cuda_backend *gpu, cudaError_t status, const char *doing) {
    if (status == cudaSuccess) return true;
    cudaGetLastError();
    cuda_fail(gpu, PL_ERR_IO, "CUDA could not %s: %s", doing, cudaGetErrorString(status));
    return false;
}

pl_status cuda_take_failure(cuda_backend *gpu, pl_error *error) {
    pl_status status = gpu->failure.status;
    gpu->failure.status = PL_OK;
    return status == PL_OK ? PL_OK : error_set(error, status, "%s", gpu->failure.message);
}

static void *allocate_on_device(cuda_backend *gpu, size_t bytes) {
    void *data = NULL;
    cudaError_t status = cudaMalloc(&data, bytes);
    if (status == cudaErrorMemoryAllocation)
        cuda_fail(gpu, PL_ERR_MEMORY,
                  "the GPU has too little memory: %zu MiB more are needed, and %zu are free. A smaller model, KV pool "
                  "or batch takes less",
                  ceil_div(bytes, 1 << 20), (size_t)(gpu->base.free_memory(&gpu->base) >> 20));
    if (!cuda_check(gpu, status, "allocate memory")) return NULL;
    cuda_check(gpu, cudaMemsetAsync(data, 0, bytes, gpu->stream), "clear memory");
    return data;
}

void *cuda_allocate(cuda_backend *gpu, memory_kind kind, size_t bytes) {
    if (gpu->failure.status != PL_OK) return NULL;
    void *data = NULL;
    bytes = MAX(bytes, 1);
    if (mem_reserve(&gpu->owned, &gpu->owned_capacity, gpu->owned_count + 1, sizeof *gpu->owned)) {
        if (kind == ON_DEVICE) data = allocate_on_device(gpu, bytes);
        if (kind == PINNED && !cuda_check(gpu, cudaMallocHost(&data, bytes), "pin host memory")) data = NULL;
        if (kind == ON_HOST) data = mem_zalloc(1, bytes);
    }
    if (data)
        gpu->owned[gpu->owned_count++] = (allocation){data, kind};
    else
        cuda_fail(gpu, PL_ERR_MEMORY, "out of memory");
    return data;
}

void *cuda_reserve(cuda_backend *gpu, scratch *space, memory_kind kind, size_t bytes) {
    if (space->data && bytes <= space->bytes) return space->data;
    bytes = MAX(bytes, 2 * space->bytes);
    void *data = cuda_allocate(gpu, kind, bytes);
    if (data) *space = (scratch){data, bytes};
    return data;
}

void cuda_release_memory(cuda_backend *gpu) {
    for (size_t i = 0; i < gpu->owned_count; i++) {
        if (gpu->owned[i].kind == ON_DEVICE) cudaFree(gpu->owned[i].data);
        if (gpu->owned[i].kind == PINNED) cudaFreeHost(gpu->owned[i].data);
        if (gpu->owned[i].kind == ON_HOST) mem_free(gpu->owned[i].data);
    }
    mem_free(gpu->owned);
}

bool cuda_copy(cuda_backend *gpu, void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, bool waits) {
    cuda_start_queued(gpu);
    return gpu->failure.status == PL_OK &&
           cuda_check(gpu, cudaMemcpyAsync(to, from, bytes, kind, gpu->stream), "copy memory") &&
           (!waits || cuda_check(gpu, cudaStreamSynchronize(gpu->stream), "finish a copy"));
}
