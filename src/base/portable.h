/* Macros that let a function in a header be compiled both for the host and for CUDA kernels. */
#pragma once

#ifdef __CUDACC__
#define PORTABLE static inline __host__ __device__
#else
#define PORTABLE static inline
#endif

#if defined(__CUDA_ARCH__)
#define UNROLL_FULLY _Pragma("unroll")
#elif defined(__CUDACC__)
#define UNROLL_FULLY
#else
#define UNROLL_FULLY _Pragma("GCC unroll 16")
#endif
