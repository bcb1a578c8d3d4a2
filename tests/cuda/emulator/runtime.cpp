/* Errors, and the device. */
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "state.h"

emulator_counts cuda_emulator_counts;

static std::mutex everything;
static thread_local cudaError_t last_error;

namespace emulator {

lock::lock() : lock_guard(everything) {}

cudaError_t fail(cudaError_t error, const char *why) {
    if (why) fprintf(stderr, "cuda emulator: %s\n", why);
    return last_error = error;
}

long setting(const char *variable, long otherwise) {
    const char *value = getenv(variable);
    return value ? strtol(value, nullptr, 10) : otherwise;
}

cudaDeviceProp properties() {
    int architecture = (int)setting("CUDA_EMULATOR_ARCH", 90);
    size_t memory = (size_t)setting("CUDA_EMULATOR_MIB", 512) << 20;
    size_t shared_kib = architecture == 90 ? 228 : architecture == 80 ? 164 : 100;
    int units = (int)setting("CUDA_EMULATOR_SMS", 4), major = architecture / 10, minor = architecture % 10;
    return {"Emulated GPU", memory, major, minor, units, (shared_kib - 1) << 10, shared_kib << 10};
}

} // namespace emulator

using namespace emulator;

cudaError_t cudaGetLastError() {
    return std::exchange(last_error, cudaSuccess);
}

const char *cudaGetErrorString(cudaError_t error) {
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorNoDevice:
        return "no CUDA-capable device is detected";
    case cudaErrorLaunchFailure:
        return "an emulated kernel broke a rule";
    default:
        return "the emulator refused a call";
    }
}

cudaError_t cudaGetDeviceCount(int *count) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    *count = !visible || *visible == '0';
    return *count ? cudaSuccess : fail(cudaErrorNoDevice);
}

cudaError_t cudaSetDevice(int device) {
    int count;
    if (cudaError_t error = cudaGetDeviceCount(&count)) return error;
    return device == 0 ? cudaSuccess : fail(cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *out, int device) {
    *out = properties();
    return cudaSetDevice(device);
}
