/* Device and pinned memory. Each allocation is one of malloc's, so AddressSanitizer knows its exact bounds. */
#include <cstdlib>
#include <cstring>
#include <map>

#include "launch.h"
#include "state.h"

using namespace emulator;

namespace {

struct allocation {
    size_t bytes;
    place where;
};

std::map<uintptr_t, allocation> allocations;
size_t device_bytes;

size_t free_bytes() {
    size_t total = properties().totalGlobalMem;
    return total > device_bytes ? total - device_bytes : 0;
}

cudaError_t allocate(void **memory, size_t bytes, place where) {
    lock held;
    *memory = nullptr;
    if (spoils_capture("an allocation")) return cudaErrorStreamCaptureUnsupported;
    if (!bytes) return cudaSuccess;
    if ((where == place::device && bytes > free_bytes()) || posix_memalign(memory, 256, bytes) != 0)
        return fail(cudaErrorMemoryAllocation);
    memset(*memory, garbage, bytes);
    allocations[(uintptr_t)*memory] = {bytes, where};
    if (where == place::device) device_bytes += bytes;
    cuda_emulator_counts.live_objects++;
    return cudaSuccess;
}

cudaError_t release(void *memory, place where) {
    lock held;
    if (!memory) return cudaSuccess;
    if (spoils_capture("freeing memory")) return cudaErrorStreamCaptureUnsupported;
    auto found = allocations.find((uintptr_t)memory);
    if (found == allocations.end() || found->second.where != where)
        return fail(cudaErrorInvalidValue, "freeing what was not allocated in that way");
    cudaError_t error = finish_streams();
    if (where == place::device) device_bytes -= found->second.bytes;
    allocations.erase(found);
    free(memory);
    cuda_emulator_counts.live_objects--;
    return error;
}

} // namespace

place emulator::place_of(const void *memory, size_t bytes) {
    auto after = allocations.upper_bound((uintptr_t)memory);
    if (after == allocations.begin()) return place::pageable;
    const auto &[start, a] = *--after;
    size_t offset = (uintptr_t)memory - start;
    return offset >= a.bytes ? place::pageable : bytes <= a.bytes - offset ? a.where : place::broken;
}

cudaError_t cudaMemGetInfo(size_t *free_now, size_t *total) {
    lock held;
    *free_now = free_bytes(), *total = properties().totalGlobalMem;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    return allocate(memory, bytes, place::device);
}

cudaError_t cudaFree(void *memory) {
    return release(memory, place::device);
}

cudaError_t cudaMallocHost(void **memory, size_t bytes) {
    return allocate(memory, bytes, place::pinned);
}

cudaError_t cudaFreeHost(void *memory) {
    return release(memory, place::pinned);
}
