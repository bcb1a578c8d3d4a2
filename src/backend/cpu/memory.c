/* The CPU backend's memory: arenas for what it keeps, and working space that grows on demand. */
#include "backend/cpu/state.h"
#include "base/limit.h"
#include "base/mem.h"

enum { ARENA_BYTES = 256 << 20, LIMITED_ARENA_BYTES = 4 << 20, LINE = 64, PAGE = 4096 };

void *cpu_map(cpu_backend *cpu, size_t bytes) {
    if (!mem_reserve(&cpu->owned, &cpu->owned_capacity, cpu->owned_count + 1, sizeof *cpu->owned)) return NULL;
    uint8_t *data = pool_map(cpu->pool, bytes);
    if (data) cpu->owned[cpu->owned_count++] = (mapping){data, bytes};
    return data;
}

void *cpu_allocate_in(cpu_backend *cpu, arena *from, size_t bytes) {
    /* The unused end of an arena takes no memory, but it counts against `ulimit`, so arenas are smaller under a
     * limit. */
    size_t arena_bytes = limit_memory_left(0, 0) == UINT64_MAX ? ARENA_BYTES : LIMITED_ARENA_BYTES;
    if (bytes >= arena_bytes) return cpu_map(cpu, bytes);
    bytes = round_up(bytes, LINE);
    if (!from->next || bytes > (size_t)(from->end - from->next)) {
        uint8_t *fresh = cpu_map(cpu, arena_bytes);
        if (!fresh) return NULL;
        *from = (arena){fresh, fresh + arena_bytes};
    }
    from->next += bytes;
    return from->next - bytes;
}

bool cpu_reserve(cpu_backend *cpu, mapping *space, size_t bytes) {
    if (bytes <= space->bytes) return true;
    bytes = MAX(bytes, 2 * space->bytes);
    mem_unmap(space->data, space->bytes);
    space->data = mem_map(bytes);
    space->bytes = space->data ? bytes : 0;
    cpu->out_of_memory |= !space->data;
    return space->data;
}

bool cpu_reserve_per_thread(cpu_backend *cpu, size_t bytes) {
    cpu->per_thread_stride = MAX(cpu->per_thread_stride, round_up(bytes, PAGE));
    return cpu_reserve(cpu, &cpu->per_thread, cpu->per_thread_stride * pool_threads(cpu->pool));
}

static void release(mapping *space) {
    mem_unmap(space->data, space->bytes);
}

void cpu_release_memory(cpu_backend *cpu) {
    for (size_t i = 0; i < cpu->owned_count; i++) release(&cpu->owned[i]);
    for (size_t i = 0; i < INPUT_KINDS; i++) release(&cpu->inputs[i]);
    release(&cpu->low_rank);
    release(&cpu->unpacked);
    release(&cpu->per_thread);
    for (size_t i = 0; i < COUNT_OF(cpu->scratch); i++) release(&cpu->scratch[i]);
    mem_free(cpu->owned);
}
