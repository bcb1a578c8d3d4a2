/* What the runtime's calls share. Each holds the one lock. */
#pragma once

#include <mutex>

#include <cuda_runtime_api.h>

#include "counts.h"

extern "C" __attribute__((visibility("default"))) emulator_counts cuda_emulator_counts;

namespace emulator {

struct lock : std::lock_guard<std::mutex> {
    lock();
};

/* Sets the last error. `why` is for a broken rule, and is printed. */
cudaError_t fail(cudaError_t error, const char *why = nullptr);

long setting(const char *variable, long otherwise);
cudaDeviceProp properties();

/* `broken` starts in an allocation and runs past its end. */
enum class place { pageable, pinned, device, broken };
place place_of(const void *memory, size_t bytes);

/* Whether this thread is capturing a graph. If it is, the capture is spoilt and the last error set. */
bool spoils_capture(const char *call);

/* Runs what every stream holds. */
cudaError_t finish_streams();

} // namespace emulator
