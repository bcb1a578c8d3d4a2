/* The host's version of src/backend/cuda/kernels/device.cuh, which says what each function means, and of what nvcc
 * gives every kernel. A function that takes a `site` checks its rules, and names its caller's line if one is broken. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <cuda_runtime_api.h>

#define __host__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define DEVICE static inline
#define KERNEL(threads, blocks) static void
#define IN_PLACE const

#define VECTOR_TYPES(name, T)                                                                                          \
    struct alignas(8) name##2 {                                                                                        \
        T x, y;                                                                                                        \
    };                                                                                                                 \
    struct alignas(16) name##4 {                                                                                       \
        T x, y, z, w;                                                                                                  \
    };                                                                                                                 \
    DEVICE name##2 make_##name##2(T x, T y) {                                                                          \
        return {x, y};                                                                                                 \
    }                                                                                                                  \
    DEVICE name##4 make_##name##4(T x, T y, T z, T w) {                                                                \
        return {x, y, z, w};                                                                                           \
    }
VECTOR_TYPES(uint, uint32_t)
VECTOR_TYPES(float, float)
#undef VECTOR_TYPES

#pragma GCC visibility push(hidden)

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

struct site {
    const char *file;
    int line;
    site(const char *in = __builtin_FILE(), int at = __builtin_LINE()) : file(in), line(at) {}
};

uint64_t shuffle(uint64_t value, uint32_t lane, site where);

} // namespace emulator

uint8_t *shared_memory();

/* ---- Warps and blocks ---- */

int __syncthreads_or(int condition, emulator::site where = {});
uint32_t lanes_where(bool condition, emulator::site where = {});

DEVICE void __syncthreads(emulator::site where = {}) {
    __syncthreads_or(0, where);
}

DEVICE void __syncwarp(emulator::site where = {}) {
    lanes_where(false, where);
}

template <typename T> DEVICE T from_lane(T value, int lane, emulator::site where = {}) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = emulator::shuffle(bits, (uint32_t)lane % 32, where);
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename T> DEVICE T from_lane_xor(T value, int mask, emulator::site where = {}) {
    return from_lane(value, (int)(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) ^ mask, where);
}

DEVICE uint32_t count_bits(uint32_t bits) {
    return (uint32_t)__builtin_popcount(bits);
}

DEVICE int lowest_bit(uint32_t bits) {
    return __builtin_ffs((int)bits) - 1;
}

DEVICE uint32_t add_atomically(uint32_t *counter, uint32_t amount) {
    return (*counter += amount) - amount;
}

template <typename T> DEVICE T load_past_cache(const T *address) {
    return *address;
}

/* ---- Pairs of halves ---- */

uint32_t halves_of(float first, float second);
float first_half(uint32_t pair);
uint32_t halves_add(uint32_t a, uint32_t b);
uint32_t halves_mul(uint32_t a, uint32_t b);
uint32_t halves_fma(uint32_t a, uint32_t b, uint32_t c);

DEVICE uint32_t half_twice(uint32_t pair, int which) {
    return (which ? pair >> 16 : pair & 0xFFFF) * 0x10001u;
}

/* ---- Bits ---- */

DEVICE uint32_t choose_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    uint64_t bytes = (uint64_t)high << 32 | low;
    uint32_t out = 0;
    for (int i = 0; i < 4; i++) out |= (uint32_t)(bytes >> (selector >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
    return out;
}

DEVICE uint32_t mask_and_set(uint32_t value, uint32_t mask, uint32_t extra) {
    return (value & mask) | extra;
}

DEVICE float fast_exp(float x) {
    return exp2f(x * 1.442695041f);
}

DEVICE float fast_divide(float x, float by) {
    return x * (fabsf(by) > 0x1p126f ? 0 : 1 / by);
}

DEVICE float fast_inverse_root(float x) {
    return 1 / sqrtf(x);
}

void multiply_add(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1,
                  emulator::site where = {});

/* ---- Overlapping launches ---- */

DEVICE void let_next_kernel_start() {}

void await_earlier_kernels(emulator::site where = {});

/* ---- Copies that run beside a warp ---- */

typedef uint64_t copy_signal;

DEVICE uint32_t arrive_at(uint32_t *counter) {
    return add_atomically(counter, 1);
}

void prefetch(const void *from, uint32_t bytes, emulator::site where = {});
void signal_init(copy_signal *signal, emulator::site where = {});
void copy_start(void *to, const void *from, uint32_t bytes, copy_signal *signal, emulator::site where = {});
DEVICE void copy_start_once(void *to, const void *from, uint32_t bytes, copy_signal *signal,
                            emulator::site where = {}) {
    copy_start(to, from, bytes, signal, where);
}
void copy_await(copy_signal *signal, uint32_t turn, emulator::site where = {});

#pragma GCC visibility pop
