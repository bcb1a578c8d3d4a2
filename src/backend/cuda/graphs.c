/* Launches a list of kernels. At first it launches them one by one, and once the same list has come several times it
 * captures a CUDA graph. Whatever differs between decode steps is in their descriptions (queue.c), so the list stays
 * the same until the batch changes shape. */
#include <string.h>

#include "backend/cuda/state.h"

/* Capturing a graph costs about as much as a step, so it is done only for a list that has already repeated. */
enum { USES_BEFORE_CAPTURE = 3, LEAST_GRAPH_LAUNCHES = 2 };

static void launch_each(cuda_backend *gpu, const launch_list *list) {
    cudaLaunchAttribute overlap = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    for (size_t i = 0; i < list->count; i++) {
        launch *next = &list->launches[i];
        cudaLaunchConfig_t config = {
            .gridDim = {next->blocks[0], next->blocks[1], 1},
            .blockDim = {next->threads, 1, 1},
            .dynamicSmemBytes = next->shared_bytes,
            .stream = gpu->stream,
            .attrs = &overlap,
            .numAttrs = i && gpu->overlaps,
        };
        if (!cuda_check(gpu, cudaLaunchKernelExC(&config, next->kernel, (void *[]){&next->args}), "launch a kernel"))
            return;
    }
}

static void forget(cached_graph *entry) {
    if (entry->graph) cudaGraphExecDestroy(entry->graph);
    mem_free(entry->list.launches);
    *entry = (cached_graph){0};
}

/* This is on every step's path, so it computes four independent sums at once. A match is confirmed by comparing the
 * lists. */
static uint64_t hash_of(const launch_list *list) {
    uint64_t sums[4] = {0}, words[4];
    const uint8_t *bytes = (const uint8_t *)list->launches;
    for (size_t at = 0; at + sizeof words <= list->count * sizeof(launch); at += sizeof words) {
        memcpy(words, bytes + at, sizeof words);
        for (size_t i = 0; i < 4; i++) sums[i] = ((sums[i] << 7 | sums[i] >> 57) + words[i]) * 0x9E3779B97F4A7C15u;
    }
    return sums[0] + 3 * sums[1] + 5 * sums[2] + 7 * sums[3];
}

static cached_graph *entry_for(cuda_backend *gpu, const launch_list *list) {
    uint64_t hash = hash_of(list);
    cached_graph *oldest = gpu->graphs;
    for (cached_graph *entry = gpu->graphs; entry < gpu->graphs + GRAPH_CACHE; entry++) {
        if (entry->hash == hash &&
            (!entry->graph || (entry->list.count == list->count &&
                               memcmp(entry->list.launches, list->launches, list->count * sizeof(launch)) == 0)))
            return entry;
        if (entry->last_used < oldest->last_used) oldest = entry;
    }
    forget(oldest);
    oldest->hash = hash;
    return oldest;
}

static void capture(cuda_backend *gpu, const launch_list *list, cached_graph *entry) {
    launch_list *kept = &entry->list;
    if (!mem_reserve(&kept->launches, &kept->capacity, list->count, sizeof(launch))) return;
    memcpy(kept->launches, list->launches, list->count * sizeof(launch));
    kept->count = list->count;
    if (!cuda_check(gpu, cudaStreamBeginCapture(gpu->stream, cudaStreamCaptureModeThreadLocal), "begin a graph"))
        return;
    launch_each(gpu, list);
    cudaGraph_t graph;
    if (!cuda_check(gpu, cudaStreamEndCapture(gpu->stream, &graph), "capture a graph")) return;
    if (gpu->failure.status != PL_OK || !cuda_check(gpu, cudaGraphInstantiate(&entry->graph, graph, 0), "make a graph"))
        entry->graph = NULL;
    cudaGraphDestroy(graph);
}

void cuda_launch_all(cuda_backend *gpu, const launch_list *list) {
    bool may_repeat = list->count >= LEAST_GRAPH_LAUNCHES && gpu->batch.source->row_count <= MAX_STREAMED_ROWS;
    cached_graph *entry = may_repeat ? entry_for(gpu, list) : NULL;
    if (entry) entry->last_used = ++gpu->flushes;
    if (entry && entry->graph) {
        cuda_check(gpu, cudaGraphLaunch(entry->graph, gpu->stream), "launch a graph");
        return;
    }
    launch_each(gpu, list);
    /* The capture overlaps with this pass, which the device is already running. */
    if (entry && ++entry->uses >= USES_BEFORE_CAPTURE) capture(gpu, list, entry);
}

void cuda_release_graphs(cuda_backend *gpu) {
    for (size_t i = 0; i < GRAPH_CACHE; i++) forget(&gpu->graphs[i]);
}
