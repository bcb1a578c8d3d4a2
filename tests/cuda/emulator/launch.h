/* Runs kernels. Blocks run one after another in a shuffled order, and so do a block's warps, each as far as it can go.
 * So a missing barrier shows as a wrong result, and a broken rule of device.cuh as a failure with a line on stderr. */
#pragma once

#include <cstdint>
#include <vector>

#include <cuda_runtime_api.h>

namespace emulator {

constexpr int garbage = 0xFF; /* as bytes of a half or a float it is NaN, and of an index, out of range */

struct launch {
    const void *kernel;
    dim3 grid, block;
    size_t shared_bytes;
    bool overlaps; /* may start while the kernel before it runs */
    std::vector<uint8_t> args;
};

/* Runs one block as far as await_earlier_kernels, so that it reads stale data if it reads too soon. Call it before
 * run_launch of the kernel before `next`; run_launch(next) must follow that one. */
bool start_early(const launch &next);
bool run_launch(const launch &l);

/* After a failure, drops the blocks that have started. */
void abandon_launches();

/* The program that holds the kernels defines these. */
extern const size_t argument_bytes;
void call_kernel(const void *kernel, const void *args);

} // namespace emulator
