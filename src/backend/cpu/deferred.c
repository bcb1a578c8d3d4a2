#include "backend/cpu/deferred.h"

#include <stdalign.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/os.h"

enum {
    SLICE_BYTES_PER_THREAD = 4 << 20, /* a request that arrives waits for one slice */
    READ_AHEAD_BYTES = 64 << 20,      /* keeps a disk busy while the threads compute */
};

struct deferred_matrix {
    const backend_matrix *matrix;
    weight_tensor tensor;
    deferred_matrix *next;         /* in the order of deferring, which is close to the order of use */
    size_t loaded_groups;          /* changes only between operations */
    _Atomic uint32_t advised_rows; /* the system has been asked to read these */
    atomic_bool was_multiplied;
};

typedef struct {
    const deferred_matrix *source; /* NULL while it holds nothing */
    size_t first_group;
    packed_matrix packed;
    mapping space;
} window;

/* A gated network's task alternates between two matrices, so a thread has two windows. */
typedef struct {
    alignas(128) window windows[2];
    uint32_t newer;
    mapping rows; /* one group as the file holds it */
    int64_t reading_ns;
} thread_windows;

struct deferred_weights {
    deferred_matrix *unloaded, *last;
    uint64_t bytes_left;
    bool has_begun, drops_page_cache;
    atomic_bool failed;
    pl_error error; /* written by whoever sets `failed` */
    thread_windows threads[];
};

static size_t state_bytes(const cpu_backend *cpu) {
    return sizeof(deferred_weights) + pool_threads(cpu->pool) * sizeof(thread_windows);
}

pl_status cpu_defer_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    backend_matrix *matrix = cpu_plan_matrix(cpu, tensor, &cpu->untouched);
    deferred_matrix *d = cpu_allocate(cpu, sizeof *d);
    if (matrix && d && !cpu->deferred) cpu->deferred = mem_map(state_bytes(cpu));
    deferred_weights *all = cpu->deferred;
    if (!matrix || !d || !all) return error_no_memory(error);
    d->matrix = *out = matrix;
    d->tensor = *tensor;
    *(all->unloaded ? &all->last->next : &all->unloaded) = d;
    all->last = matrix->deferred = d;
    all->bytes_left += matrix->packed.groups * matrix->group_bytes;
    return PL_OK;
}

void deferred_free(cpu_backend *cpu) {
    if (!cpu->deferred) return;
    for (uint32_t i = 0; i < pool_threads(cpu->pool); i++) {
        const thread_windows *own = &cpu->deferred->threads[i];
        const mapping spaces[] = {own->windows[0].space, own->windows[1].space, own->rows};
        for (size_t s = 0; s < COUNT_OF(spaces); s++) mem_unmap(spaces[s].data, spaces[s].bytes);
    }
    mem_unmap(cpu->deferred, state_bytes(cpu));
    cpu->deferred = NULL;
}

/* Has the disk start on the matrix up to `end_group`, and on what follows. The threads' own reads are small and
 * scattered, so the system would not see that they go through the file in order. */
static void read_ahead(deferred_matrix *d, size_t end_group) {
    uint64_t bytes = end_group * d->matrix->group_bytes + READ_AHEAD_BYTES;
    for (; d && bytes; d = d->next) {
        size_t row_bytes = quant_row_bytes(d->tensor.traits, d->tensor.cols);
        uint32_t rows = (uint32_t)MIN(ceil_div(bytes, row_bytes), d->tensor.rows);
        uint32_t advised = atomic_load(&d->advised_rows);
        if (advised < rows && atomic_compare_exchange_strong(&d->advised_rows, &advised, rows))
            d->tensor.advise(&d->tensor, advised, rows - advised, FILE_NEEDED_SOON);
        bytes -= MIN(bytes, rows * row_bytes);
    }
}

/* ---- Computing before the weights are loaded ---- */

static bool reserve(mapping *space, size_t bytes) {
    if (bytes <= space->bytes) return true;
    mem_unmap(space->data, space->bytes);
    space->data = mem_map(bytes);
    space->bytes = space->data ? bytes : 0;
    return space->data;
}

static pl_status fill_window(thread_windows *own, window *w, const deferred_matrix *d, size_t first_group,
                             size_t groups, pl_error *error) {
    const packed_matrix *whole = &d->matrix->packed;
    uint32_t rows = (uint32_t)MIN(groups * whole->lanes, whole->rows - first_group * whole->lanes);
    w->source = NULL;
    w->packed = packed_matrix_plan(whole->type, rows, whole->cols, whole->lanes, false);
    if (!reserve(&w->space, w->packed.bytes) || !reserve(&own->rows, d->matrix->group_bytes))
        return error_no_memory(error);
    w->packed.data = w->space.data;
    if (rows % whole->lanes || whole->cols % RUN) memset(w->packed.data, 0, w->packed.bytes); /* for the padding */
    for (size_t i = 0; i < groups; i++)
        TRY(cpu_pack_groups(&d->tensor, first_group + i, 1, &w->packed, i, own->rows.data, error));
    w->source = d;
    w->first_group = first_group;
    return PL_OK;
}

static bool holds(const window *w, const deferred_matrix *d, size_t first_group, size_t groups) {
    return w->source == d && first_group >= w->first_group && first_group + groups <= w->first_group + w->packed.groups;
}

static const packed_matrix *fetch(deferred_weights *all, deferred_matrix *d, size_t *first_group, size_t groups,
                                  uint32_t thread, bool is_product) {
    if (*first_group + groups <= d->loaded_groups) return &d->matrix->packed;
    thread_windows *own = &all->threads[thread];
    if (!holds(&own->windows[own->newer], d, *first_group, groups)) own->newer = !own->newer;
    window *w = &own->windows[own->newer];
    if (!holds(w, d, *first_group, groups)) {
        if (atomic_load(&all->failed)) return NULL;
        int64_t began_ns = clock_now_ns();
        if (is_product && !atomic_load(&d->was_multiplied) && !atomic_exchange(&d->was_multiplied, true))
            read_ahead(d, d->matrix->packed.groups);
        pl_error error;
        pl_status status = fill_window(own, w, d, *first_group, groups, &error);
        own->reading_ns += clock_now_ns() - began_ns;
        if (status != PL_OK && !atomic_exchange(&all->failed, true)) all->error = error;
        if (status != PL_OK) return NULL;
    }
    *first_group -= w->first_group;
    return &w->packed;
}

const packed_matrix *deferred_fetch(const cpu_backend *cpu, const backend_matrix *matrix, size_t *first_group,
                                    size_t groups, uint32_t thread) {
    return fetch(cpu->deferred, matrix->deferred, first_group, groups, thread, true);
}

/* A pass looks up only a few of a table's rows, so the rest is not read ahead. */
void cpu_decode_row(const cpu_backend *cpu, const backend_matrix *table, uint32_t row, float *out, uint32_t thread) {
    const packed_matrix *packed = &table->packed;
    size_t lanes = packed->lanes, group = row / lanes;
    if (cpu->deferred && table->deferred) packed = fetch(cpu->deferred, table->deferred, &group, 1, thread, false);
    if (packed) cpu->kernels->decode_row(packed, (uint32_t)(group * lanes + row % lanes), out);
}

bool deferred_has_failed(const cpu_backend *cpu) {
    return cpu->deferred && atomic_load(&cpu->deferred->failed);
}

pl_status deferred_take_failure(cpu_backend *cpu, pl_error *error) {
    deferred_weights *all = cpu->deferred;
    if (!all || !atomic_exchange(&all->failed, false)) return PL_OK;
    return error_set(error, all->error.status, "%s", all->error.message);
}

/* ---- Loading ---- */

/* The page cache's copy of the file makes the next start fast, and the system can take it back at any time. So it is
 * dropped only where there is no room for both copies, and it would push out what is still to be read. */
static bool lacks_room_for_page_cache(const deferred_weights *all) {
    return os_free_memory(NULL) / 2 < all->bytes_left;
}

pl_status cpu_load_more(backend *self, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    deferred_weights *all = cpu->deferred;
    if (!all->has_begun) all->drops_page_cache = lacks_room_for_page_cache(all);
    all->has_begun = true;

    deferred_matrix *d = all->unloaded;
    size_t group_bytes = d->matrix->group_bytes, groups = d->matrix->packed.groups;
    size_t slice = ceil_div((size_t)pool_threads(cpu->pool) * SLICE_BYTES_PER_THREAD, group_bytes);
    size_t end = MIN(d->loaded_groups + slice, groups);
    read_ahead(d, end);
    pl_status status = cpu_fill_matrix(cpu, d->matrix, &d->tensor, d->loaded_groups, end, error);
    cpu->out_of_memory = false; /* it is reported here, and must not fail the next pass too */
    TRY(status);
    all->bytes_left -= (end - d->loaded_groups) * group_bytes;
    d->loaded_groups = end;
    if (end < groups) return PL_OK;
    if (all->drops_page_cache) d->tensor.advise(&d->tensor, 0, d->tensor.rows, FILE_NOT_NEEDED);
    all->unloaded = d->next;
    if (!all->unloaded) deferred_free(cpu);
    return PL_OK;
}

load_progress cpu_load_progress(const backend *self) {
    const cpu_backend *cpu = (const cpu_backend *)self;
    if (!cpu->deferred) return (load_progress){0};
    int64_t reading_ns = 0, threads = pool_threads(cpu->pool);
    for (int64_t i = 0; i < threads; i++) reading_ns += cpu->deferred->threads[i].reading_ns / threads;
    return (load_progress){cpu->deferred->bytes_left, reading_ns / 1000};
}
