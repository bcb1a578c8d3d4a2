#include "store/key.h"

#include <openssl/evp.h>

#include "base/mem.h"
#include "base/pool_lock.h"

enum { PIECE_BYTES = 1 << 20 };

bool key_extend(const store_key *before, const void *bytes, size_t length, store_key *out) {
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    bool done = digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL) &&
                EVP_DigestUpdate(digest, before, sizeof *before) && EVP_DigestUpdate(digest, bytes, length) &&
                EVP_DigestFinal_ex(digest, out->bytes, NULL);
    EVP_MD_CTX_free(digest);
    return done;
}

pl_status key_add_text(store_key *key, const char *text, size_t length, pl_error *error) {
    return key_extend(key, text, length, key) ? PL_OK
                                              : error_set(error, PL_ERR_MEMORY, "OpenSSL cannot compute SHA-256");
}

typedef struct {
    const file *source;
    char *buffers;      /* a piece for each thread */
    pl_error *failures; /* likewise */
    store_key *keys;    /* one for each piece */
} file_job;

static void hash_piece(void *context, uint32_t piece, uint32_t thread) {
    const file_job *job = context;
    pl_error *failure = &job->failures[thread];
    char *buffer = job->buffers + (size_t)thread * PIECE_BYTES;
    uint64_t offset = (uint64_t)piece * PIECE_BYTES;
    size_t length = MIN(job->source->size - offset, PIECE_BYTES);
    if (failure->status == PL_OK && file_read_at(job->source, offset, buffer, length, failure) == PL_OK)
        (void)key_add_text(&job->keys[piece], buffer, length, failure);
}

static pl_status hash_pieces(file_job *job, uint32_t pieces, pool *threads, store_key *key, pl_error *error) {
    if (!job->buffers || !job->failures || !job->keys) return error_no_memory(error);
    pool_for_yielding(threads, pieces, hash_piece, job);
    for (const pl_error *failure = job->failures; failure < job->failures + pool_threads(threads); failure++)
        if (failure->status != PL_OK) return error_set(error, failure->status, "%s", failure->message);
    return key_add_text(key, (const char *)job->keys, pieces * sizeof *job->keys, error);
}

pl_status key_add_file(store_key *key, const file *f, pool *threads, pl_error *error) {
    uint32_t pieces = (uint32_t)ceil_div(f->size, PIECE_BYTES);
    file_job job = {f, mem_alloc(pool_threads(threads), PIECE_BYTES),
                    mem_zalloc(pool_threads(threads), sizeof(pl_error)), mem_zalloc(pieces, sizeof(store_key))};
    pl_status status = hash_pieces(&job, pieces, threads, key, error);
    mem_free(job.buffers);
    mem_free(job.failures);
    mem_free(job.keys);
    return status;
}
