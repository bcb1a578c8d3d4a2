/* Times loops that only read and loops that only multiply, on a pool of threads. */
#include "bench/ceilings.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/os.h"
#include "base/os_cores.h"
#include "base/pool.h"
#include "kernels/peak.h"

enum { MIB = 1 << 20, LINE = 64, PAGE = 4096, REPEATS = 3 };

/* The buffer must be far larger than the caches, which grow with the cores. */
enum { TASK_BYTES = 4 * MIB, LEAST_READ_MIB = 1024, READ_MIB_PER_THREAD = 64 };

enum { MOST_STREAMS = 16, FARTHEST_PREFETCH = 8192 };

/* A task of multiplying takes about a tenth of a millisecond on vector units. */
enum { PEAK_ROUNDS = 1 << 16, PEAK_TASKS_PER_THREAD = 128 };

typedef struct {
    uint8_t *buffer;
    uint32_t streams, prefetch_bytes;
} read_job;

/* Pages that were never written are all the same page of zeros. */
static void fill_part(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    memset(((read_job *)context)->buffer + (size_t)task * TASK_BYTES, 1 + (int)(task % 255), TASK_BYTES);
}

/* One byte of each cache line brings the whole line, so no instruction set could read faster. The streams start at
 * different places within a page, to use different cache sets, and each wraps around within its part. */
static inline __attribute__((always_inline)) void read_streams(const uint8_t *start, size_t streams, size_t ahead) {
    size_t stream_bytes = TASK_BYTES / streams;
    for (size_t at = 0; at < stream_bytes; at += LINE) {
#pragma GCC unroll 16
        for (size_t s = 0; s < streams; s++) {
            const uint8_t *line = start + s * stream_bytes + (at + s * (PAGE / streams)) % stream_bytes;
            if (ahead) __builtin_prefetch(line + ahead);
            (void)*(const volatile uint8_t *)line;
        }
    }
}

static void read_part(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const read_job *job = context;
    const uint8_t *start = job->buffer + (size_t)task * TASK_BYTES;
#pragma GCC unroll 5
    for (size_t streams = 1; streams <= MOST_STREAMS; streams *= 2) /* which makes each count a constant */
        if (streams == job->streams) read_streams(start, streams, job->prefetch_bytes);
}

static double seconds_for(pool *threads, uint32_t tasks, pool_task task, void *context) {
    int64_t start = clock_now_ns();
    pool_for(threads, tasks, task, context);
    return (double)(clock_now_ns() - start) / 1e9;
}

static void try_every_way_to_read(pool *threads, read_job *job, uint32_t tasks, ceilings *best) {
    static const uint32_t distances[] = {0, 512, 2048, FARTHEST_PREFETCH};
    for (job->streams = 1; job->streams <= MOST_STREAMS; job->streams *= 2) {
        for (size_t i = 0; i < COUNT_OF(distances); i++) {
            job->prefetch_bytes = distances[i];
            double rate = (double)tasks * TASK_BYTES / seconds_for(threads, tasks, read_part, job);
            if (rate > best->reading.bytes_per_second) best->reading = (read_rate){rate, job->streams, distances[i]};
        }
    }
}

/* The buffer is mapped as weights are: in huge pages where the system allows, and over the same nodes. */
static pl_status measure_reading(pool *threads, ceilings *best, pl_error *error) {
    size_t mebibytes = MAX((size_t)pool_threads(threads) * READ_MIB_PER_THREAD, LEAST_READ_MIB);
    size_t bytes = mebibytes * MIB + FARTHEST_PREFETCH;
    read_job job = {.buffer = bytes <= os_free_memory(NULL) ? pool_map(threads, bytes) : NULL};
    if (!job.buffer)
        return error_set(error, PL_ERR_MEMORY, "measuring the memory's speed needs %zu MiB to be free", mebibytes);
    uint32_t tasks = (uint32_t)(bytes / TASK_BYTES);
    pool_for(threads, tasks, fill_part, &job);
    for (int i = 0; i < REPEATS; i++) try_every_way_to_read(threads, &job, tasks, best);
    mem_unmap(job.buffer, bytes);
    return PL_OK;
}

static void multiply_part(void *context, uint32_t task, uint32_t thread) {
    (void)task, (void)thread;
    (*(const peak_loop *)context)(PEAK_ROUNDS);
}

static void measure_multiplying(pool *threads, peak_loop loop, ceilings *best) {
    uint32_t tasks = pool_threads(threads) * PEAK_TASKS_PER_THREAD;
    double multiply_adds = (double)loop(PEAK_ROUNDS) * tasks;
    for (int i = 0; i < 3 * REPEATS; i++) {
        double rate = multiply_adds / seconds_for(threads, tasks, multiply_part, &loop);
        best->multiply_adds_per_second = MAX(best->multiply_adds_per_second, rate);
    }
}

pl_status ceilings_measure(ceilings *best, uint32_t threads, const char *isa, pl_error *error) {
    const kernels *table;
    pool *workers;
    TRY(kernels_select(isa, &table, error));
    TRY(pool_create(threads, &workers, error));
    placement where = os_choose_placement(NULL, threads);
    pool_place(workers, &where);
    pl_status status = measure_reading(workers, best, error);
    if (status == PL_OK) {
        if (peak_loop_of(table)) measure_multiplying(workers, peak_loop_of(table), best);
        best->threads = threads;
        best->isa = table->name;
    }
    pool_destroy(workers);
    return status;
}
