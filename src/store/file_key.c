#include "store/file_key.h"

#include <string.h>

#include "base/mem.h"
#include "base/pool_lock.h"
#include "format/derived_files.h"
#include "store/disk.h"

/* The budget holds the hashes of half a terabyte. */
enum { PIECE_BYTES = 1 << 20, SAMPLED_PIECES = 3, BUDGET_BYTES = 16 << 20 };

typedef struct {
    const file *source;
    uint32_t pieces;
    char *buffers;      /* a piece for each thread */
    pl_error *failures; /* likewise */
    store_key *keys;    /* one for each piece, and then their seal */
} file_job;

static void hash_piece(void *context, uint32_t piece, uint32_t thread) {
    const file_job *job = context;
    pl_error *failure = &job->failures[thread];
    char *buffer = job->buffers + (size_t)thread * PIECE_BYTES;
    uint64_t offset = (uint64_t)piece * PIECE_BYTES;
    size_t length = MIN(job->source->size - offset, PIECE_BYTES);
    job->keys[piece] = (store_key){0};
    if (failure->status == PL_OK && file_read_at(job->source, offset, buffer, length, failure) == PL_OK)
        (void)key_add_text(&job->keys[piece], buffer, length, failure);
}

static pl_status hash_pieces(file_job *job, pool *threads, pl_error *error) {
    pool_for_yielding(threads, job->pieces, hash_piece, job);
    for (const pl_error *failure = job->failures; failure < job->failures + pool_threads(threads); failure++)
        if (failure->status != PL_OK) return error_set(error, failure->status, "%s", failure->message);
    return PL_OK;
}

/* The seal ties the hashes to one version of the file, and shows that they are whole. */
static bool make_seal(const file_job *job, store_key *seal) {
    const file_stamp stamp = file_stamp_of(job->source);
    return key_extend(&(store_key){"piece hashes 1"}, &stamp, sizeof stamp, seal) &&
           key_extend(seal, job->keys, job->pieces * sizeof *job->keys, seal);
}

/* A few pieces are hashed again, which tells models apart on a file system whose times never move. */
static bool samples_agree(file_job *job) {
    for (uint64_t i = 0; i < SAMPLED_PIECES; i++) {
        uint32_t piece = (uint32_t)(i * (job->pieces - 1) / (SAMPLED_PIECES - 1));
        store_key recalled = job->keys[piece];
        hash_piece(job, piece, 0);
        if (memcmp(&recalled, &job->keys[piece], sizeof recalled) != 0) return false;
    }
    return true;
}

static bool recall(file_job *job, const derived_folder *folder, const char *path) {
    file kept;
    store_key seal;
    bool found = file_open(path, &kept, NULL) == PL_OK &&
                 file_read_unchecked(&kept, 0, job->keys, (job->pieces + 1) * sizeof *job->keys, NULL) == PL_OK &&
                 make_seal(job, &seal) && memcmp(&seal, &job->keys[job->pieces], sizeof seal) == 0 &&
                 samples_agree(job);
    if (found) derived_note_use(folder, &kept);
    file_close(&kept);
    return found;
}

/* A failure only costs the next start time, and the tier itself reports a disk that cannot be written. */
static void remember(const file_job *job, const derived_folder *folder, const char *path) {
    size_t bytes = (job->pieces + 1) * sizeof *job->keys;
    whole_file out = {0};
    if (make_seal(job, &job->keys[job->pieces]) && derived_create(folder, path, bytes, &out, NULL) == PL_OK &&
        whole_file_write(&out, job->keys, bytes, NULL) == PL_OK)
        (void)derived_commit(folder, &out, NULL);
    whole_file_close(&out);
}

/* Whoever can write the hashes can make one model pass for another, so they are kept only in a folder of our own. */
static pl_status find_hashes(file_job *job, const char *tier, pool *threads, pl_error *error) {
    if (!job->buffers || !job->failures || !job->keys) return error_no_memory(error);
    char folder_path[PATH_MAX], path[PATH_MAX];
    const derived_folder folder = {folder_path, BUDGET_BYTES};
    bool keeps = job->pieces > SAMPLED_PIECES && file_join(tier, "hashes", folder_path, NULL) == PL_OK &&
                 disk_make_private_folder(folder_path) == 0 &&
                 derived_path(&folder, job->source->path, "sha256", path, NULL) == PL_OK;
    if (keeps && recall(job, &folder, path)) return PL_OK;
    if (keeps) file_await_stamp(job->source);
    TRY(hash_pieces(job, threads, error));
    if (keeps) remember(job, &folder, path);
    return PL_OK;
}

pl_status key_add_file(store_key *key, const file *f, const char *folder, pool *threads, pl_error *error) {
    uint32_t pieces = (uint32_t)ceil_div(f->size, PIECE_BYTES);
    file_job job = {f, pieces, mem_alloc(pool_threads(threads), PIECE_BYTES),
                    mem_zalloc(pool_threads(threads), sizeof(pl_error)), mem_alloc(pieces + 1, sizeof(store_key))};
    pl_status status = find_hashes(&job, folder, threads, error);
    if (status == PL_OK) status = key_add_text(key, (const char *)job.keys, pieces * sizeof *job.keys, error);
    mem_free(job.buffers);
    mem_free(job.failures);
    mem_free(job.keys);
    return status;
}
