/* What tests can learn from the emulated module, which exports `cuda_emulator_counts`. They set up its device through
 * the environment, which is read at each call:
 *
 *   CUDA_VISIBLE_DEVICES=     no device
 *   CUDA_EMULATOR_MIB=512     its memory
 *   CUDA_EMULATOR_SMS=4       its multiprocessors
 *   CUDA_EMULATOR_ARCH=90     its compute capability */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t synchronizes; /* calls that waited for a stream, on purpose or not */
    uint64_t kernel_launches, graph_launches;
    uint64_t bytes_to_host; /* by copies */
    uint64_t live_objects;  /* allocations, streams, events and graphs */
} emulator_counts;
