#include "backend/cpu/expert_stream.h"

/* ---- Loading ---- */

/* Room for `slots` experts of a stack, which takes memory only as they arrive. */
static pl_status plan_slots(cpu_backend *cpu, const expert_stacks *stacks, stack_kind kind, uint32_t slots,
                            const backend_matrix **out, pl_error *error) {
    const weight_tensor *tensor = stacks->tensors[kind];
    if (!tensor) return PL_OK;
    weight_tensor kept = *tensor;
    kept.rows = tensor->rows / stacks->count * slots;
    *out = cpu_plan_matrix(cpu, &kept, &cpu->untouched);
    return *out ? PL_OK : error_no_memory(error);
}

pl_status cpu_stream_experts(backend *self, const expert_stacks *stacks, uint32_t kept, uint32_t buffers,
                             backend_experts *experts, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    if (!cpu->expert_reader) cpu->expert_reader = expert_reader_create(cpu->pool, buffers, &cpu->expert_reads);
    expert_stream *stream = cpu_allocate(cpu, sizeof *stream);
    cached_expert *cached = cpu_allocate(cpu, stacks->count * sizeof *cached);
    if (!cpu->expert_reader || !stream || !cached) return error_no_memory(error);
    *stream = (expert_stream){*stacks, .cache = expert_cache_make(cached, stacks->count, kept)};
    experts->stream = stream;
    TRY(plan_slots(cpu, stacks, STACK_UP, kept, &experts->routed.up.matrix, error));
    TRY(plan_slots(cpu, stacks, STACK_GATE, kept, &experts->routed.gate.matrix, error));
    TRY(plan_slots(cpu, stacks, STACK_DOWN, kept, &experts->routed.down.matrix, error));
    return expert_reader_add(cpu->expert_reader, stacks, error);
}

expert_reads cpu_take_expert_reads(backend *self) {
    cpu_backend *cpu = (cpu_backend *)self;
    expert_reads counts = cpu->expert_reads;
    cpu->expert_reads = (expert_reads){0};
    return counts;
}

/* ---- An operation ---- */

static void start_reads(cpu_backend *cpu, expert_stream *stream) {
    for (; stream->next_to_read < stream->cache.count; stream->next_to_read++) {
        const cached_expert *e = &stream->cache.experts[stream->next_to_read];
        if (!e->rows_left || e->slot != NO_SLOT) continue;
        if (!expert_reader_start(cpu->expert_reader, &stream->stacks, stream->next_to_read)) return;
    }
}

void expert_stream_begin(cpu_backend *cpu, expert_stream *stream) {
    stream->next_to_read = 0;
    start_reads(cpu, stream);
    expert_cache_count_uses(&stream->cache);
    for (const cached_expert *e = stream->cache.experts; e < stream->cache.experts + stream->cache.count; e++)
        if (e->rows_left) ++*(e->slot == NO_SLOT ? &cpu->expert_reads.misses : &cpu->expert_reads.hits);
}

bool expert_stream_take(cpu_backend *cpu, expert_stream *stream, uint32_t expert, expert_source *source) {
    const cached_expert *e = &stream->cache.experts[expert];
    const expert_rows *rows = e->slot == NO_SLOT ? expert_reader_find(cpu->expert_reader, expert) : NULL;
    if (rows) expert_cache_admit(&stream->cache, expert);
    *source = (expert_source){e->slot, rows};
    return rows || e->slot != NO_SLOT;
}

void expert_stream_done(cpu_backend *cpu, expert_stream *stream, uint32_t expert, uint32_t rows) {
    cached_expert *e = &stream->cache.experts[expert];
    e->rows_left -= rows;
    if (e->rows_left && e->slot == NO_SLOT) return; /* the next wave packs it again */
    expert_reader_release(cpu->expert_reader, expert);
    start_reads(cpu, stream);
}

bool expert_stream_wait(cpu_backend *cpu, expert_stream *stream) {
    if (expert_reader_wait(cpu->expert_reader, &cpu->failure) == PL_OK) return true;
    error_prefix(&cpu->failure, "the model's experts cannot be read");
    expert_reader_abandon(cpu->expert_reader);
    for (uint32_t i = 0; i < stream->cache.count; i++) stream->cache.experts[i].rows_left = 0;
    return false;
}
