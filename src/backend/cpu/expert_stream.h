/* A layer whose experts stay in their file, but for a cache of the most used. The layer's routed matrices hold that
 * cache: they stack its slots as they would otherwise stack all the experts.
 *
 * An operation goes: expert_stream_want for each tile, expert_stream_begin, and then for each expert, in any order that
 * keeps to the waves, expert_stream_take, the products, and expert_stream_done. */
#pragma once

#include "backend/cpu/expert_cache.h"
#include "backend/cpu/expert_reader.h"
#include "backend/cpu/state.h"

typedef struct expert_stream {
    expert_stacks stacks;
    expert_cache cache;
    uint32_t next_to_read; /* the experts before it have been started, if the operation needs them */
} expert_stream;

/* Where an expert's weights are. With `rows`, they have yet to be packed: into the slot if there is one. */
typedef struct {
    uint32_t slot;
    const expert_rows *rows;
} expert_source;

pl_status cpu_stream_experts(backend *self, const expert_stacks *stacks, uint32_t kept, uint32_t buffers,
                             backend_experts *experts, pl_error *error);
expert_reads cpu_take_expert_reads(backend *self);

static inline void expert_stream_want(expert_stream *stream, uint32_t expert, uint32_t rows) {
    stream->cache.experts[expert].rows_left += rows;
}

/* Starts to read the wanted experts that are not in memory, in the order of their numbers. */
void expert_stream_begin(cpu_backend *cpu, expert_stream *stream);

/* False if the expert has not arrived yet. Otherwise the caller must pack all of it, if `source` says so. */
bool expert_stream_take(cpu_backend *cpu, expert_stream *stream, uint32_t expert, expert_source *source);

/* Says that this many rows have gone through an expert that was taken. */
void expert_stream_done(cpu_backend *cpu, expert_stream *stream, uint32_t expert, uint32_t rows);

/* Waits until some read has come further. A failure ends the operation, and the backend's next `wait` reports it. */
bool expert_stream_wait(cpu_backend *cpu, expert_stream *stream);
