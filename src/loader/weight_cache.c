#include "loader/weight_cache.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "base/mem.h"
#include "base/mix.h"
#include "base/pool_lock.h"
#include "kernels/kernels.h"
#include "loader/source_parts.h"

enum { FORMAT_VERSION = 1, TASK_BYTES = 512 << 10, CHECKSUMS_AT_ONCE = 512 };

typedef struct {
    char magic[12];
    uint32_t version;
    uint64_t key[2];
} header;

typedef struct {
    weight_tensor tensor; /* its context is this struct */
    const weight_tensor *original;
    weight_cache *cache;
    uint64_t row_bytes, rows_at, checksums_at;
} cached_matrix;

struct weight_cache {
    header header;
    uint64_t size;
    file file;
    notice_sink notices;
    atomic_bool is_damaged;
    layer_tensors *layers;
    size_t count;
    cached_matrix matrices[];
};

/* A row that belongs in another place, or in another version's file, fails too. */
static uint64_t checksum_of(const cached_matrix *m, uint32_t row, const void *bytes) {
    return XXH3_64bits(bytes, m->row_bytes) ^ mix_bits(m->cache->header.key[0] + m->rows_at + row * m->row_bytes);
}

/* ---- Reading ---- */

static bool check_rows(const weight_tensor *self, uint32_t first, uint32_t count, const void *rows) {
    const cached_matrix *m = self->context;
    const file *f = &m->cache->file;
    const char *bytes = rows;
    uint64_t sums[CHECKSUMS_AT_ONCE];
    for (uint32_t i = 0; i < count; i++) {
        if (i % CHECKSUMS_AT_ONCE == 0 &&
            file_read_unchecked(f, m->checksums_at + (first + i) * sizeof *sums, sums,
                                MIN(count - i, CHECKSUMS_AT_ONCE) * sizeof *sums, NULL) != PL_OK)
            return false;
        if (sums[i % CHECKSUMS_AT_ONCE] != checksum_of(m, first + i, bytes + i * m->row_bytes)) return false;
    }
    return true;
}

static pl_status read_rows(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    const cached_matrix *m = self->context;
    const file *f = &m->cache->file;
    if (file_read_unchecked(f, m->rows_at + first * m->row_bytes, out, count * m->row_bytes, NULL) == PL_OK &&
        check_rows(self, first, count, out))
        return PL_OK;
    if (!atomic_exchange(&m->cache->is_damaged, true)) {
        notice_send(&m->cache->notices, "%s is damaged, so what it lacks is quantized again", f->path);
        if (file_is_at(&f->opened, f->path)) (void)unlink(f->path); /* the next start writes it anew */
    }
    return m->original->read(m->original, first, count, out, error);
}

static void advise_rows(const weight_tensor *self, uint32_t first, uint32_t count, file_advice advice) {
    const cached_matrix *m = self->context;
    file_advise(&m->cache->file, m->rows_at + first * m->row_bytes, count * m->row_bytes, advice);
    file_advise(&m->cache->file, m->checksums_at + first * sizeof(uint64_t), count * sizeof(uint64_t), advice);
}

static file_place locate_rows(const weight_tensor *self, uint32_t first) {
    const cached_matrix *m = self->context;
    return (file_place){&m->cache->file, m->rows_at + first * m->row_bytes};
}

static bool open_file(weight_cache *cache, const char *path) {
    header found;
    if (file_open(path, &cache->file, NULL) == PL_OK && cache->file.size == cache->size &&
        file_read_unchecked(&cache->file, 0, &found, sizeof found, NULL) == PL_OK &&
        memcmp(&found, &cache->header, sizeof found) == 0)
        return true;
    file_close(&cache->file);
    return false;
}

/* ---- What the file holds, and its key ---- */

static void add_matrix(weight_cache *cache, const weight_tensor *original) {
    cached_matrix *m = &cache->matrices[cache->count++];
    *m = (cached_matrix){{original->traits, original->rows, original->cols, read_rows, m, .advise = advise_rows,
                          .locate = locate_rows, .check = check_rows},
                         original,
                         cache,
                         quant_row_bytes(original->traits, original->cols),
                         .rows_at = cache->size};
    m->checksums_at = m->rows_at + original->rows * m->row_bytes;
    cache->size = m->checksums_at + original->rows * sizeof(uint64_t);
}

static void substitute(const weight_cache *cache, weight_pair *pair) {
    for (const cached_matrix *m = cache->matrices; m < cache->matrices + cache->count; m++)
        if (pair->weight == m->original) pair->weight = &m->tensor;
}

/* Every matrix that is converted is kept, unless a LoRA adapter is merged into it. NULL when out of memory. */
static weight_cache *plan(const model_source *source) {
    const model_binding *binding = &source->binding;
    size_t layers = source->model.config.layer_count;
    weight_cache *cache = mem_zalloc(1, sizeof *cache + binding->view_count * sizeof *cache->matrices);
    if (cache) cache->layers = mem_alloc(layers, sizeof *cache->layers);
    if (!cache || !cache->layers) {
        mem_free(cache);
        return NULL;
    }
    cache->size = sizeof(header);
    for (const tensor_view *view = binding->views; view < binding->views + binding->view_count; view++)
        if (view->inputs && !view->tensor.advise && view->tensor.context == view) add_matrix(cache, &view->tensor);
    memcpy(cache->layers, binding->layers, layers * sizeof *cache->layers);
    for (size_t i = 0; i < layers; i++)
        for (size_t j = 0; j < LAYER_MAX_TENSORS; j++) substitute(cache, &cache->layers[i].at[j]);
    return cache;
}

static void hash_stamp(XXH3_state_t *state, const file *f) {
    const file_stamp stamp = file_stamp_of(f);
    XXH3_128bits_update(state, &stamp, sizeof stamp);
}

/* One row of each matrix is quantized afresh. That tells models apart on a file system whose times never move, and
 * builds of one version that convert differently. */
static pl_status hash_matrix(XXH3_state_t *state, const cached_matrix *m, pl_error *error) {
    const weight_tensor *t = m->original;
    const uint64_t facts[] = {t->traits->type, t->rows, t->cols, ((const tensor_view *)t->context)->stored->offset};
    XXH3_128bits_update(state, facts, sizeof facts);
    void *row = mem_alloc(1, m->row_bytes);
    pl_status status = row ? t->read(t, t->rows / 3, 1, row, error) : error_no_memory(error);
    if (status == PL_OK) XXH3_128bits_update(state, row, m->row_bytes);
    mem_free(row);
    return status;
}

static pl_status make_header(weight_cache *cache, const model_source *source, pl_error *error) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset_withSeed(&state, ARITHMETIC_VERSION);
    XXH3_128bits_update(&state, PACELINE_VERSION, sizeof PACELINE_VERSION);
    hash_stamp(&state, &source->config_file);
    for (size_t i = 0; i < source->safetensors.file_count; i++) hash_stamp(&state, source->safetensors.files[i]);
    for (size_t i = 0; i < cache->count; i++) TRY(hash_matrix(&state, &cache->matrices[i], error));
    XXH128_hash_t key = XXH3_128bits_digest(&state);
    cache->header = (header){.version = FORMAT_VERSION, .key = {key.low64, key.high64}};
    memcpy(cache->header.magic, "PACELINE-QW\n", sizeof cache->header.magic);
    return PL_OK;
}

/* ---- Writing ---- */

typedef struct {
    const whole_file *file;
    const cached_matrix *matrix;
    uint32_t rows_per_task;
    char *spaces; /* for each thread: checksums, and then rows */
    size_t space_bytes;
    atomic_bool failed;
    bool disk_failed; /* this and the error are written by whoever sets `failed` */
    pl_error error;
} write_job;

static void write_rows(void *context, uint32_t task, uint32_t thread) {
    write_job *job = context;
    if (atomic_load(&job->failed)) return;
    const cached_matrix *m = job->matrix;
    uint32_t first = task * job->rows_per_task, count = MIN(job->rows_per_task, m->tensor.rows - first);
    uint64_t *sums = (uint64_t *)(job->spaces + thread * job->space_bytes);
    char *rows = (char *)(sums + count);
    pl_error error;
    bool was_read = m->original->read(m->original, first, count, rows, &error) == PL_OK;
    for (uint32_t i = 0; was_read && i < count; i++) sums[i] = checksum_of(m, first + i, rows + i * m->row_bytes);
    bool done = was_read &&
                whole_file_write_at(job->file, m->rows_at + first * m->row_bytes, rows, count * m->row_bytes, &error) ==
                    PL_OK &&
                whole_file_write_at(job->file, m->checksums_at + first * sizeof *sums, sums, count * sizeof *sums,
                                    &error) == PL_OK;
    if (done || atomic_exchange(&job->failed, true)) return;
    job->disk_failed = was_read;
    job->error = error;
}

static uint32_t rows_per_task(const cached_matrix *m) {
    return (uint32_t)MIN(MAX(ceil_div(TASK_BYTES, m->row_bytes), m->original->rows_per_read), m->tensor.rows);
}

/* Sets `failed` unless every matrix is written. */
static void write_matrices(const weight_cache *cache, const weight_cache_options *options, write_job *job) {
    const cached_matrix *end = cache->matrices + cache->count;
    for (const cached_matrix *m = cache->matrices; m < end; m++)
        job->space_bytes = MAX(job->space_bytes, round_up(rows_per_task(m) * (sizeof(uint64_t) + m->row_bytes), 64));
    job->spaces = mem_alloc(pool_threads(options->threads), job->space_bytes);
    if (!job->spaces) job->failed = error_no_memory(&job->error);
    for (const cached_matrix *m = cache->matrices; m < end && !job->failed; m++) {
        job->matrix = m;
        job->rows_per_task = rows_per_task(m);
        pool_for_yielding(options->threads, (uint32_t)ceil_div(m->tensor.rows, job->rows_per_task), write_rows, job);
        double share = (double)m->checksums_at / (double)cache->size;
        if (!job->failed && options->on_progress && !options->on_progress(options->user, share))
            job->failed = error_set(&job->error, PL_ERR_CANCELLED, "loading was cancelled");
    }
    mem_free(job->spaces);
}

static pl_status write_file(const weight_cache *cache, const model_source *source, const weight_cache_options *options,
                            const char *path, pl_error *error) {
    whole_file out = {0};
    write_job job = {.file = &out};
    job.disk_failed = derived_create(&options->folder, path, cache->size, &out, &job.error) != PL_OK ||
                      whole_file_write_at(&out, 0, &cache->header, sizeof(header), &job.error) != PL_OK;
    if (!job.disk_failed) {
        for (size_t i = 0; i < source->safetensors.file_count; i++) file_await_stamp(source->safetensors.files[i]);
        write_matrices(cache, options, &job);
        if (!job.failed) job.disk_failed = derived_commit(&options->folder, &out, &job.error) != PL_OK;
    }
    whole_file_close(&out);
    if (job.disk_failed) notice_send(&cache->notices, "the quantized model is not cached: %s", job.error.message);
    return job.failed && !job.disk_failed ? error_set(error, job.error.status, "%s", job.error.message) : PL_OK;
}

/* ---- Opening ---- */

static pl_status find_or_write(weight_cache *cache, const model_source *source, const weight_cache_options *options,
                               pl_error *error) {
    char origin[PATH_MAX], path[PATH_MAX];
    const char *config = source->config_file.path;
    snprintf(origin, sizeof origin, "%.*s", (int)(strrchr(config, '/') - config + 1), config);
    pl_error why;
    if (derived_path(&options->folder, origin, source->quant->name, path, &why) != PL_OK) {
        notice_send(&cache->notices, "the quantized model is not cached: %s", why.message);
        return PL_OK;
    }
    TRY(make_header(cache, source, error));
    if (open_file(cache, path)) {
        derived_note_use(&options->folder, &cache->file);
        return PL_OK;
    }
    TRY(write_file(cache, source, options, path, error));
    open_file(cache, path);
    return PL_OK;
}

pl_status weight_cache_open(const model_source *source, const weight_cache_options *options, weight_cache **out,
                            pl_error *error) {
    *out = NULL;
    if (!options->folder.path || source->gguf || !source_quantized_from(source)) return PL_OK;
    weight_cache *cache = plan(source);
    if (!cache) return error_no_memory(error);
    cache->notices = options->notices;
    pl_status status = find_or_write(cache, source, options, error);
    if (cache->file.path)
        *out = cache;
    else
        weight_cache_close(cache);
    return status;
}

void weight_cache_close(weight_cache *cache) {
    if (!cache) return;
    file_close(&cache->file);
    mem_free(cache->layers);
    mem_free(cache);
}

const layer_tensors *weight_cache_tensors(const weight_cache *cache, const model_source *source) {
    return cache ? cache->layers : source_tensors(source);
}
