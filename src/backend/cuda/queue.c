/* Collects a pass as a list of kernel launches and a *description*, which is the data that changes from step to step,
 * such as tokens and page tables. A flush sends both down the backend's one stream. */
#include <string.h>

#include "backend/cuda/state.h"

enum { BLOCK_BYTES = 1 << 20, LEAST_PIECE = 128 };

static description_block *block_with_room(cuda_backend *gpu, size_t bytes) {
    for (description_block *block = gpu->blocks; block < gpu->blocks + gpu->block_count; block++)
        if (bytes <= block->bytes - block->used) return block;
    description_block block = {.bytes = MAX(bytes, BLOCK_BYTES)};
    if (!mem_reserve(&gpu->blocks, &gpu->block_capacity, gpu->block_count + 1, sizeof block))
        cuda_fail(gpu, PL_ERR_MEMORY, "out of memory");
    block.host = cuda_allocate(gpu, PINNED, block.bytes);
    block.device = cuda_allocate(gpu, ON_DEVICE, block.bytes);
    if (!block.device) return NULL;
    gpu->blocks[gpu->block_count] = block;
    return &gpu->blocks[gpu->block_count++];
}

/* Sizes are rounded to powers of two, so that addresses seldom change between steps and a cached graph can be used
 * again. */
void *cuda_describe(cuda_backend *gpu, size_t count, size_t size, const void **on_device) {
    size_t bytes = LEAST_PIECE;
    while (bytes < count * size) bytes *= 2;
    description_block *block = block_with_room(gpu, bytes);
    if (!block) return NULL;
    *on_device = block->device + block->used;
    block->used += bytes;
    return block->host + block->used - bytes;
}

const void *cuda_describe_copy(cuda_backend *gpu, const void *values, size_t count, size_t size) {
    const void *on_device = NULL;
    void *room = count ? cuda_describe(gpu, count, size, &on_device) : NULL;
    if (room) memcpy(room, values, count * size);
    return on_device;
}

launch cuda_launch_of(const void *kernel, size_t blocks, size_t more_blocks, uint32_t threads, size_t shared_bytes) {
    launch next = {kernel, {(uint32_t)blocks, (uint32_t)more_blocks}, threads, .shared_bytes = (uint32_t)shared_bytes};
    memset(&next.args, 0, sizeof next.args);
    return next;
}

void cuda_queue(cuda_backend *gpu, const launch *next) {
    launch_list *list = &gpu->queued;
    if (next->shared_bytes > gpu->most_shared)
        cuda_fail(gpu, PL_ERR_UNSUPPORTED, "this model's layers need %u bytes of shared memory, and the GPU has %u",
                  next->shared_bytes, gpu->most_shared);
    else if (!mem_reserve(&list->launches, &list->capacity, list->count + 1, sizeof *next))
        cuda_fail(gpu, PL_ERR_MEMORY, "out of memory");
    else
        list->launches[list->count++] = *next;
}

static void send_descriptions(cuda_backend *gpu) {
    for (description_block *b = gpu->blocks; b < gpu->blocks + gpu->block_count; b++) {
        if (b->sent == b->used) continue;
        cuda_check(gpu,
                   cudaMemcpyAsync(b->device + b->sent, b->host + b->sent, b->used - b->sent, cudaMemcpyHostToDevice,
                                   gpu->stream),
                   "describe a pass");
        b->sent = b->used;
    }
}

void cuda_start_queued(cuda_backend *gpu) {
    if (gpu->queued.count && gpu->failure.status == PL_OK) {
        bool timed = gpu->batch.source->time_span;
        if (timed && !gpu->timing) cuda_check(gpu, cudaEventRecord(gpu->began, gpu->stream), "record an event");
        gpu->timing |= timed;
        send_descriptions(gpu);
        cuda_launch_all(gpu, &gpu->queued);
        if (timed) cuda_check(gpu, cudaEventRecord(gpu->ended, gpu->stream), "record an event");
    }
    gpu->queued.count = 0;
}

void cuda_flush(backend *self) {
    cuda_backend *gpu = (cuda_backend *)self;
    cuda_start_queued(gpu);
    gpu->batch.source = NULL;
}

/* CUDA gives the time between two events as a float, so the clock's origin is moved up to each span to keep
 * precision. */
static void read_span(cuda_backend *gpu) {
    float since_last = 0, length = 0;
    cuda_check(gpu, cudaEventElapsedTime(&since_last, gpu->origin, gpu->began), "read an event");
    cuda_check(gpu, cudaEventElapsedTime(&length, gpu->began, gpu->ended), "read an event");
    gpu->span.began_ms = gpu->span.ended_ms + since_last;
    gpu->span.ended_ms = gpu->span.began_ms + length;
    cudaEvent_t spare = gpu->origin;
    gpu->origin = gpu->ended;
    gpu->ended = spare;
}

static void deliver(cuda_backend *gpu, delivery *d) {
    if (d->due_bytes && cuda_reserve(gpu, &d->arrived, ON_HOST, d->due_bytes) && gpu->failure.status == PL_OK)
        memcpy(d->arrived.data, d->arriving.data, d->due_bytes);
    d->due_bytes = 0;
}

pl_status cuda_wait(backend *self, pl_error *error) {
    cuda_backend *gpu = (cuda_backend *)self;
    cuda_flush(self);
    if (gpu->slot_copy.due_bytes)
        cuda_copy(gpu, gpu->slot_copy.arriving.data, gpu->slots, gpu->slot_copy.due_bytes, cudaMemcpyDeviceToHost,
                  false);
    if (cuda_check(gpu, cudaStreamSynchronize(gpu->stream), "run a pass") && gpu->timing) read_span(gpu);
    gpu->timing = false;
    deliver(gpu, &gpu->slot_copy);
    deliver(gpu, &gpu->results);
    for (size_t i = 0; i < gpu->block_count; i++) gpu->blocks[i].used = gpu->blocks[i].sent = 0;
    return cuda_take_failure(gpu, error);
}
