/* What passes between a backend and its callers when a model's experts do not all fit in memory, and are read from
 * their file as they are needed. */
#pragma once

#include "base/mem.h"
#include "base/os.h"
#include "format/weight_tensor.h"

typedef enum { STACK_UP, STACK_GATE, STACK_DOWN, STACK_KINDS } stack_kind;

/* The routed experts of one layer. */
typedef struct {
    const weight_tensor *tensors[STACK_KINDS]; /* without a gate, that one is NULL */
    uint32_t count;
} expert_stacks;

/* The size of one expert's part of a stack, in its file. */
static inline size_t expert_part_bytes(const expert_stacks *stacks, stack_kind kind) {
    const weight_tensor *tensor = stacks->tensors[kind];
    return tensor ? tensor->rows / stacks->count * quant_row_bytes(tensor->traits, tensor->cols) : 0;
}

static inline size_t expert_bytes(const expert_stacks *stacks) {
    size_t bytes = 0;
    for (stack_kind kind = 0; kind < STACK_KINDS; kind++) bytes += expert_part_bytes(stacks, kind);
    return bytes;
}

/* The size of an expert in memory, which is a little more for some types. */
static inline uint64_t expert_held_bytes(const expert_stacks *stacks) {
    uint64_t bytes = 0;
    for (const weight_tensor *const *t = stacks->tensors; t < stacks->tensors + STACK_KINDS; t++)
        if (*t) bytes += quant_held_bytes((*t)->traits, (*t)->rows / stacks->count, (*t)->cols);
    return bytes;
}

/* The room that reading an expert takes: each part is widened at both ends to whole blocks of the disk. */
static inline size_t expert_buffer_bytes(size_t bytes) {
    return round_up(bytes, OS_DIRECT_ALIGNMENT) + (size_t)STACK_KINDS * 2 * OS_DIRECT_ALIGNMENT;
}

enum { MOST_EXPERT_BUFFERS = 32 };

/* The memory that a model's experts get. With no buffers they are all loaded, like any other weights. */
typedef struct {
    double share_kept; /* of each layer's experts, from 0 to 1 */
    uint32_t buffers;  /* how many experts may be on their way from the file at once */
} expert_budget;

/* A hit or a miss is one expert of one layer in one pass, however many rows go through it. */
typedef struct {
    uint64_t hits, misses, bytes;
    int64_t read_ns; /* while any read was under way */
    int64_t wait_ns; /* the part of that in which there was nothing to compute */
} expert_reads;
