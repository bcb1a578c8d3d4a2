/* Streams, and all that goes on one: copies, events, launches and graphs. */
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "launch.h"
#include "state.h"

using namespace emulator;

struct work {
    std::function<void()> action; /* if not set, it is a kernel */
    launch kernel;
};

struct CUgraph_st {
    std::vector<work> items;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
    std::vector<work> queued;
    std::unique_ptr<CUgraph_st> capture;
    bool capture_is_spoilt;
};

struct moment {
    bool has_come;
    std::chrono::steady_clock::time_point time;
};

struct CUevent_st {
    std::shared_ptr<moment> latest; /* not set until it is recorded outside a capture */
};

static std::set<cudaStream_t> streams;
static std::map<const void *, size_t> shared_limits;
static thread_local cudaStream_t capturing;

template <typename T> static cudaError_t create(T **out) {
    *out = new T();
    cuda_emulator_counts.live_objects++;
    return cudaSuccess;
}

template <typename T> static cudaError_t destroy(T *object) {
    if (!object) return fail(cudaErrorInvalidResourceHandle, "destroying a null handle");
    delete object;
    cuda_emulator_counts.live_objects--;
    return cudaSuccess;
}

static cudaError_t enqueue(cudaStream_t stream, work item) {
    if (!streams.count(stream))
        return fail(cudaErrorInvalidResourceHandle, "work on the default stream, or a dead one");
    (stream->capture ? stream->capture->items : stream->queued).push_back(std::move(item));
    return cudaSuccess;
}

static bool run_items(const std::vector<work> &items) {
    for (size_t i = 0; i < items.size(); i++) {
        if (items[i].action) {
            items[i].action();
            continue;
        }
        bool overlapped = i + 1 < items.size() && !items[i + 1].action && items[i + 1].kernel.overlaps;
        const launch &l = items[i].kernel;
        if ((overlapped && !start_early(items[i + 1].kernel)) || !run_launch(l)) {
            fprintf(stderr, "cuda emulator: at or just after item %zu of %zu, of (%u, %u, %u) blocks of %u threads\n",
                    i, items.size(), l.grid.x, l.grid.y, l.grid.z, l.block.x * l.block.y * l.block.z);
            abandon_launches();
            return false;
        }
    }
    return true;
}

static cudaError_t finish(cudaStream_t stream) {
    std::vector<work> items;
    items.swap(stream->queued);
    return run_items(items) ? cudaSuccess : fail(cudaErrorLaunchFailure);
}

cudaError_t emulator::finish_streams() {
    cuda_emulator_counts.synchronizes++;
    cudaError_t first = cudaSuccess;
    for (cudaStream_t stream : streams)
        if (cudaError_t error = finish(stream); !first) first = error;
    return first;
}

bool emulator::spoils_capture(const char *call) {
    if (!capturing) return false;
    fprintf(stderr, "cuda emulator: %s during a capture\n", call);
    capturing->capture_is_spoilt = true;
    fail(cudaErrorStreamCaptureUnsupported);
    return true;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
    lock held;
    create(stream);
    streams.insert(*stream);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    lock held;
    if (!streams.erase(stream)) return fail(cudaErrorInvalidResourceHandle, "destroying what is not a stream");
    if (capturing == stream) capturing = nullptr;
    finish(stream);
    return destroy(stream);
}

static cudaError_t synchronize(cudaStream_t stream) {
    if (!streams.count(stream)) return fail(cudaErrorInvalidResourceHandle, "waiting for what is not a stream");
    if (spoils_capture("a wait")) return cudaErrorStreamCaptureUnsupported;
    cuda_emulator_counts.synchronizes++;
    return finish(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    lock held;
    return synchronize(stream);
}

/* As on a GPU, pageable memory is read before the call returns, and a copy to it waits for the stream. */
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    lock held;
    if (!bytes) return cudaSuccess;
    place source = place_of(from, bytes), target = place_of(to, bytes);
    if (source == place::broken || target == place::broken ||
        (source == place::device) != (kind != cudaMemcpyHostToDevice) ||
        (target == place::device) != (kind != cudaMemcpyDeviceToHost))
        return fail(cudaErrorInvalidValue, "a copy runs past an allocation, or the other way than it says");
    if (source == place::pageable) {
        if (spoils_capture("a copy from pageable memory")) return cudaErrorStreamCaptureUnsupported;
        std::vector<char> staged((const char *)from, (const char *)from + bytes);
        return enqueue(stream, {[=, staged = std::move(staged)] { memcpy(to, staged.data(), bytes); }, {}});
    }
    auto copy = [=] {
        memcpy(to, from, bytes);
        if (target != place::device) cuda_emulator_counts.bytes_to_host += bytes;
    };
    if (cudaError_t error = enqueue(stream, {copy, {}})) return error;
    return target == place::pageable ? synchronize(stream) : cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
    lock held;
    if (!bytes) return cudaSuccess;
    if (place_of(to, bytes) != place::device) return fail(cudaErrorInvalidValue, "a memset runs past device memory");
    return enqueue(stream, {[=] { memset(to, value, bytes); }, {}});
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    lock held;
    return create(event);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    lock held;
    return destroy(event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    lock held;
    auto m = std::make_shared<moment>();
    if (cudaError_t error = enqueue(stream, {[m] { *m = {true, std::chrono::steady_clock::now()}; }, {}})) return error;
    event->latest = stream->capture ? nullptr : m;
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    lock held;
    if (!start->latest || !end->latest)
        return fail(cudaErrorInvalidResourceHandle, "timing an event that was never recorded, or only in a capture");
    if (!start->latest->has_come || !end->latest->has_come)
        return fail(cudaErrorNotReady, "timing an event before waiting for it");
    *ms = std::chrono::duration<float, std::milli>(end->latest->time - start->latest->time).count();
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *) {
    lock held;
    attributes->ptxVersion = properties().major * 10;
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute attribute, int value) {
    lock held;
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout)
        return value >= -1 && value <= 100 ? cudaSuccess : fail(cudaErrorInvalidValue, "a carveout is a percentage");
    if ((size_t)value > properties().sharedMemPerBlockOptin)
        return fail(cudaErrorInvalidValue, "asking for more shared memory than a block can have");
    shared_limits[kernel] = (size_t)value;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel, void **args) {
    lock held;
    const uint8_t *bytes = (const uint8_t *)args[0];
    dim3 grid = config->gridDim, block = config->blockDim;
    launch l = {kernel, grid, block, config->dynamicSmemBytes, false, {bytes, bytes + argument_bytes}};
    for (unsigned i = 0; i < config->numAttrs; i++) {
        if (config->attrs[i].id != cudaLaunchAttributeProgrammaticStreamSerialization)
            return fail(cudaErrorInvalidValue, "an unknown launch attribute");
        l.overlaps = config->attrs[i].val.programmaticStreamSerializationAllowed && properties().major >= 9;
    }
    uint64_t threads = (uint64_t)block.x * block.y * block.z;
    if (properties().major < 8) return fail(cudaErrorNoKernelImageForDevice);
    if (!kernel || argument_bytes > 4096) return fail(cudaErrorInvalidValue, "no kernel, or over 4 KiB of arguments");
    if (!threads || threads > 1024 || threads % 32 || !grid.x || grid.x >> 31 || grid.y - 1 >= 65535 ||
        grid.z - 1 >= 65535)
        return fail(cudaErrorInvalidConfiguration, "a grid is empty or too large, or a block is not 1 to 32 warps");
    if (l.shared_bytes > (shared_limits.count(kernel) ? shared_limits[kernel] : 48 << 10))
        return fail(cudaErrorInvalidValue, "a launch takes more shared memory than its kernel was allowed");
    cuda_emulator_counts.kernel_launches++;
    return enqueue(config->stream, {nullptr, std::move(l)});
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    lock held;
    if (!streams.count(stream) || stream->capture || capturing) return fail(cudaErrorIllegalState, "a second capture");
    stream->capture = std::make_unique<CUgraph_st>();
    stream->capture_is_spoilt = false;
    capturing = stream;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    lock held;
    *graph = nullptr;
    if (!stream || capturing != stream) return fail(cudaErrorIllegalState, "ending a capture that this thread lacks");
    capturing = nullptr;
    std::unique_ptr<CUgraph_st> captured = std::move(stream->capture);
    if (stream->capture_is_spoilt) return fail(cudaErrorStreamCaptureUnsupported);
    create(graph);
    (*graph)->items = std::move(captured->items);
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *ready, cudaGraph_t graph, unsigned long long) {
    lock held;
    if (!graph) return fail(cudaErrorInvalidValue, "instantiating no graph");
    create(ready);
    (*ready)->items = graph->items;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
    lock held;
    if (spoils_capture("a graph's launch")) return cudaErrorStreamCaptureUnsupported;
    if (cudaError_t error = enqueue(stream, {[] {}, {}})) return error; /* no kernel overlaps a graph's edge */
    for (const work &item : ready->items) enqueue(stream, item);
    cuda_emulator_counts.graph_launches++;
    return enqueue(stream, {[] {}, {}});
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    lock held;
    return destroy(graph);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
    lock held;
    return destroy(ready);
}
