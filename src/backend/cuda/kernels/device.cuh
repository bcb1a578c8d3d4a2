/* The GPU's primitives. Apart from these, kernels use only plain C++, math.h, CUDA's qualifiers and built-in indices,
 * and uint2, uint4, float2 and float4. tests/cuda replaces this file in order to run the kernels on the host.
 *
 * Every lane of a warp must reach each warp-wide function, and every thread of a block must reach __syncthreads. The
 * only shared memory is the dynamic shared memory of the launch. */
#pragma once

#include <cuda_fp16.h>
#include <stdint.h>

#define DEVICE static __device__ __forceinline__
#define KERNEL(threads, blocks) static __global__ void __launch_bounds__(threads, blocks)
#define IN_PLACE const __grid_constant__

DEVICE uint8_t *shared_memory() {
    extern __shared__ __align__(128) uint8_t block_memory[];
    return block_memory;
}

/* ---- Warps and blocks. Kernels also call __syncthreads, __syncthreads_or and __syncwarp ---- */

template <typename T> DEVICE T from_lane_xor(T value, int mask) {
    return __shfl_xor_sync(~0u, value, mask);
}

template <typename T> DEVICE T from_lane(T value, int lane) {
    return __shfl_sync(~0u, value, lane);
}

DEVICE uint32_t lanes_where(bool condition) {
    return __ballot_sync(~0u, condition);
}

DEVICE int lowest_bit(uint32_t bits) {
    return __ffs((int)bits) - 1;
}

DEVICE uint32_t count_bits(uint32_t bits) {
    return __popc(bits);
}

/* Returns the value that the counter had before. */
DEVICE uint32_t add_atomically(uint32_t *counter, uint32_t amount) {
    return atomicAdd(counter, amount);
}

/* Adds one, and returns the value before. Whatever this thread wrote earlier is visible to those that arrive later. */
DEVICE uint32_t arrive_at(uint32_t *counter) {
    uint32_t before;
    asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
    return before;
}

/* Loads a value that another thread block of the same launch wrote, bypassing L1. */
template <typename T> DEVICE T load_past_cache(const T *address) {
    return __ldcg(address);
}

/* ---- Pairs of halves, the first in the low bits. Each operation rounds once, to nearest even ---- */

DEVICE uint32_t halves_of(float first, float second) {
    uint32_t out;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(out) : "f"(second), "f"(first));
    return out;
}

DEVICE float first_half(uint32_t pair) {
    return __half2float(__ushort_as_half((uint16_t)pair));
}

DEVICE uint32_t halves_add(uint32_t a, uint32_t b) {
    uint32_t out;
    asm("add.rn.f16x2 %0, %1, %2;" : "=r"(out) : "r"(a), "r"(b));
    return out;
}

DEVICE uint32_t halves_mul(uint32_t a, uint32_t b) {
    uint32_t out;
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(out) : "r"(a), "r"(b));
    return out;
}

DEVICE uint32_t halves_fma(uint32_t a, uint32_t b, uint32_t c) {
    uint32_t out;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(out) : "r"(a), "r"(b), "r"(c));
    return out;
}

/* Returns a pair that holds two copies of half number `which` of `pair`. */
DEVICE uint32_t half_twice(uint32_t pair, int which) {
    __half2 both = *(const __half2 *)&pair, twice = which ? __high2half2(both) : __low2half2(both);
    return *(const uint32_t *)&twice;
}

/* ---- Bits ---- */

/* Nibble i of `selector`, below 8, names the byte of high:low that becomes byte i. */
DEVICE uint32_t choose_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    return __byte_perm(low, high, selector);
}

/* value & mask | extra, in one instruction. */
DEVICE uint32_t mask_and_set(uint32_t value, uint32_t mask, uint32_t extra) {
    uint32_t out;
    asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(out) : "r"(value), "r"(mask), "r"(extra));
    return out;
}

DEVICE float fast_exp(float x) {
    return __expf(x);
}

/* The divisor must be below 2^126. */
DEVICE float fast_divide(float x, float by) {
    return __fdividef(x, by);
}

DEVICE float fast_inverse_root(float x) {
    return rsqrtf(x);
}

/* sums[16 x 8] += a[16 x 16] * b[16 x 8] across a warp, in PTX's m16n8k16 layout. With g = lane / 4 and t = lane % 4,
 * a0 and a2 are columns 2t and 2t + 8 of row g, and a1 and a3 those of row g + 8; b0 and b1 are the same places along
 * b's column g; sums are columns 2t and 2t + 1 of row g, then of row g + 8. */
DEVICE void multiply_add(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0,
                         uint32_t b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

/* ---- Overlapping launches. From sm_90 on, a kernel starts while those before it still run ---- */

DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* Until this returns, a thread may read only weights and the pass's description, and may write no global memory. Every
 * thread of every kernel calls it, so when a kernel has ended, all the earlier ones have too. */
DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* ---- Copies that run beside a warp. Addresses and sizes are multiples of 16 ---- */

/* One thread asks for these bytes to be brought into L2. */
DEVICE void prefetch(const void *from, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#else
    (void)from, (void)bytes;
#endif
}

/* A barrier in shared memory that says when an asynchronous copy has finished. It tracks one copy at a time. */
typedef uint64_t copy_signal;

DEVICE uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

#if __CUDA_ARCH__ >= 900
#define BULK_COPIES 1
#else
#define BULK_COPIES 0
#endif

/* One thread calls it, and a barrier follows before the signal's first use. */
DEVICE void signal_init(copy_signal *signal) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(signal)), "n"(BULK_COPIES ? 1 : 32)
                 : "memory");
#if BULK_COPIES
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

/* A whole warp starts a copy from global to shared memory. */
DEVICE void copy_start(void *to, const void *from, uint32_t bytes, copy_signal *signal) {
    uint32_t lane = threadIdx.x % 32, place = shared_address(to), barrier = shared_address(signal);
#if BULK_COPIES
    if (lane) return;
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;\n"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(place),
                 "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
#else
#pragma unroll 1
    for (uint32_t at = lane * 16; at < bytes; at += 512)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place + at), "l"((const char *)from + at)
                     : "memory");
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
#endif
}

/* The same for weights. They are read only once, so they should not push out of L2 what every layer needs. */
DEVICE void copy_start_once(void *to, const void *from, uint32_t bytes, copy_signal *signal) {
#if BULK_COPIES
    asm volatile("{ .reg .pred one; .reg .b64 once;\n"
                 "createpolicy.fractional.L2::evict_first.b64 once, 1.0;\n"
                 "elect.sync _|one, 0xffffffff;\n"
                 "@one mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;\n"
                 "@one cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
                 "[%0], [%1], %2, [%3], once; }" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(signal))
                 : "memory");
#else
    copy_start(to, from, bytes, signal);
#endif
}

/* Waits for a signal's copy number `turn`, counted from 0. Only turn % 2 is compared, so it must be the latest copy.
 * Any thread may call this. */
DEVICE void copy_await(copy_signal *signal, uint32_t turn) {
#if __CUDA_ARCH__ >= 900
#define SIGNAL_TEST "try_wait"
#else
#define SIGNAL_TEST "test_wait"
#endif
    asm volatile("{ .reg .pred done;\n"
                 "again: mbarrier." SIGNAL_TEST ".parity.shared.b64 done, [%0], %1;\n"
                 "@!done bra again; }" ::"r"(shared_address(signal)),
                 "r"(turn & 1)
                 : "memory");
}
