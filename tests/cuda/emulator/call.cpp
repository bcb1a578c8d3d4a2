/* All that the stand-in knows of the backend: every kernel takes one kernel_args. */
#include "backend/cuda/kernels/device.cuh"

#include "backend/cuda/kernels/args.h"
#include "launch.h"

const size_t emulator::argument_bytes = sizeof(kernel_args);

__attribute__((no_sanitize("address", "undefined"))) void emulator::call_kernel(const void *kernel, const void *args) {
    ((void (*)(kernel_args))kernel)(*(const kernel_args *)args);
}
