/* The loops are in assembly, so that neither the compiler nor its flags can change what is timed. Each has enough
 * separate sums that no instruction waits for another. */
#include "kernels/peak.h"

#include <string.h>

#include "base/mem.h"

#if defined(__x86_64__)

enum { SUMS = 12 };

/* The body is repeated with \n as the number of each sum's register. */
#define LOOP(rounds, body)                                                                                             \
    __asm__ volatile("vzeroall\n"                                                                                      \
                     "1:\n"                                                                                            \
                     ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" body "\n"                                                    \
                     ".endr\n"                                                                                         \
                     "dec %0\n"                                                                                        \
                     "jnz 1b\n"                                                                                        \
                     "vzeroupper"                                                                                      \
                     : "+r"(rounds)                                                                                    \
                     :                                                                                                 \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",  \
                       "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

/* AVX2 needs a second instruction to add. Sums of 16 bits are the best case, which only narrow codes reach. */
static uint64_t run_avx2(uint64_t rounds) {
    uint64_t done = rounds * SUMS * 32;
    LOOP(rounds, "vpmaddubsw %%ymm14, %%ymm15, %%ymm13\n"
                 "vpaddw %%ymm13, %%ymm\\n, %%ymm\\n");
    return done;
}

static uint64_t run_avxvnni(uint64_t rounds) {
    uint64_t done = rounds * SUMS * 32;
    LOOP(rounds, "%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\n");
    return done;
}

static uint64_t run_avx512(uint64_t rounds) {
    uint64_t done = rounds * SUMS * 64;
    LOOP(rounds, "vpdpbusd %%zmm14, %%zmm15, %%zmm\\n");
    return done;
}

/* All eight tiles are 16 rows of 64 bytes. Six hold sums, and each instruction multiplies 16 x 64 by 64 x 16. */
static uint64_t run_amx(uint64_t rounds) {
    enum { TILES = 8, ROW_BYTES_AT = 16, ROWS_AT = 48 };
    uint8_t config[64] = {1};
    for (int tile = 0; tile < TILES; tile++) {
        config[ROW_BYTES_AT + 2 * tile] = 64;
        config[ROWS_AT + tile] = 16;
    }
    uint64_t done = rounds * 6 * 16 * 16 * 64;
    __asm__ volatile("ldtilecfg (%1)\n"
                     "1:\n"
                     ".irp n,0,1,2,3,4,5\n"
                     "tdpbssd %%tmm6, %%tmm7, %%tmm\\n\n"
                     ".endr\n"
                     "dec %0\n"
                     "jnz 1b\n"
                     "tilerelease"
                     : "+r"(rounds)
                     : "r"(config)
                     : "cc", "memory");
    return done;
}

#elif defined(__aarch64__)

enum { SUMS = 16 };

/* The instruction is given as its encoding, so that this file needs no extension switched on. Its low bits name the
 * sum's register, from v16 to v31, and its factors are both v0. */
#define LOOP(rounds, encoding)                                                                                         \
    __asm__ volatile("1:\n"                                                                                            \
                     ".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"                                        \
                     ".inst " encoding " + \\n\n"                                                                      \
                     ".endr\n"                                                                                         \
                     "subs %0, %0, #1\n"                                                                               \
                     "b.ne 1b"                                                                                         \
                     : "+r"(rounds)                                                                                    \
                     :                                                                                                 \
                     : "cc", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27",       \
                       "v28", "v29", "v30", "v31")

static uint64_t run_neon(uint64_t rounds) {
    uint64_t done = rounds * SUMS * 16;
    LOOP(rounds, "0x4e809400"); /* sdot */
    return done;
}

static uint64_t run_i8mm(uint64_t rounds) {
    uint64_t done = rounds * SUMS * 32;
    LOOP(rounds, "0x4e80a400"); /* smmla */
    return done;
}

#endif

static const struct {
    const char *name;
    peak_loop loop;
} loops[] = {
    {"scalar", NULL},
#if defined(__x86_64__)
    {"avx2", run_avx2}, {"avxvnni", run_avxvnni}, {"avx512", run_avx512}, {"amx", run_amx},
#elif defined(__aarch64__)
    {"neon", run_neon},
    {"i8mm", run_i8mm},
#endif
};

peak_loop peak_loop_of(const kernels *table) {
    for (size_t i = 0; i < COUNT_OF(loops); i++)
        if (strcmp(loops[i].name, table->name) == 0) return loops[i].loop;
    return NULL;
}
