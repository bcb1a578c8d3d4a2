#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/mem.h"

enum { WORTH_A_NOTICE_BYTES = 16 << 20, RANGE_BYTES = 1 << 30 };

/* The hub's content network refuses to send more than this in one reply. */
#define MAX_REPLY_BYTES (50 * UINT64_C(1000000000))

typedef struct {
    const remote *remote;
    const revision *revision;
    const char *name;
    const char *hash; /* SHA-256 of a large file; git's SHA-1 of a small one */
    uint64_t size;
    cache_path blob, partial, link;
    EVP_MD_CTX *digest;
    int fd; /* of `partial` */
} download;

/* ---- Checksums ---- */

static void digest_start(download *d) {
    bool is_git = strlen(d->hash) == SHA1_DIGITS;
    EVP_DigestInit_ex(d->digest, is_git ? EVP_sha1() : EVP_sha256(), NULL);
    char header[32];
    int length = snprintf(header, sizeof header, "blob %" PRIu64, d->size);
    if (is_git) EVP_DigestUpdate(d->digest, header, (size_t)length + 1);
}

/* Starts the digest with all that `fd` holds, and returns how much that is. */
static uint64_t digest_file(download *d, int fd) {
    digest_start(d);
    char chunk[1 << 16];
    uint64_t total = 0;
    for (ssize_t got; (got = pread(fd, chunk, sizeof chunk, (off_t)total)) > 0; total += (uint64_t)got)
        EVP_DigestUpdate(d->digest, chunk, (size_t)got);
    return total;
}

static bool digest_matches(download *d) {
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned count = 0;
    char digits[2 * EVP_MAX_MD_SIZE + 1] = "";
    EVP_DigestFinal_ex(d->digest, bytes, &count);
    for (size_t i = 0; i < count; i++) snprintf(digits + 2 * i, 3, "%02x", bytes[i]);
    return strcmp(digits, d->hash) == 0;
}

static bool is_intact(download *d, const char *path, bool verify) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    bool intact = (uint64_t)lseek(fd, 0, SEEK_END) == d->size &&
                  (!verify || (digest_file(d, fd) == d->size && digest_matches(d)));
    close(fd);
    return intact;
}

/* ---- The blob ---- */

static pl_status take(void *user, uint64_t offset, const char *bytes, size_t length, pl_error *error) {
    download *d = user;
    if (length > d->size - offset)
        return error_set(error, PL_ERR_FORMAT, "the hub sent more than the %" PRIu64 " bytes that it listed", d->size);
    if (offset == 0) {
        digest_start(d);
        if (ftruncate(d->fd, 0) != 0) return cache_cannot_write(d->partial.text, error);
    }
    TRY(cache_write_at(d->fd, d->partial.text, offset, bytes, length, error));
    EVP_DigestUpdate(d->digest, bytes, length);
    const hub_options *options = &d->revision->hub->options;
    if (options->on_progress) options->on_progress(options->user, d->name, offset + length, d->size);
    return PL_OK;
}

static pl_status fetch_in_ranges(const download *d, fetch_receiver *receiver, pl_error *error) {
    for (uint64_t before; (before = receiver->held) < d->size;) {
        receiver->end = MIN(before + MIN(RANGE_BYTES, d->size / 4 + 1), d->size);
        TRY(remote_fetch(d->remote, d->name, receiver, error));
        if (receiver->held <= before) return error_set(error, PL_ERR_FORMAT, "the hub sent less than it listed");
    }
    return PL_OK;
}

/* A file that is too large for one reply is answered with 400, so that status also leads to asking in ranges. */
static pl_status fetch_from(download *d, uint64_t held, pl_error *error) {
    const hub *h = d->revision->hub;
    fetch_receiver receiver = {.held = held, .take = take, .user = d};
    if (d->size <= MAX_REPLY_BYTES) {
        pl_status status = remote_fetch(d->remote, d->name, &receiver, error);
        if (status == PL_OK || h->last_code != 400) return status;
    }
    pl_status status = fetch_in_ranges(d, &receiver, error);
    if (status != PL_OK && d->size > MAX_REPLY_BYTES && h->last_code == 400)
        error_prefix(error, "it is over 50 GB and is not served in ranges, so get it with `hf download`, which uses "
                            "Xet and the same cache");
    return status;
}

/* Completes the partial file, of which `held` bytes are there and in the digest. PL_ERR_FORMAT: its bytes are wrong. */
static pl_status fetch_rest(download *d, uint64_t held, pl_error *error) {
    const revision *r = d->revision;
    struct statvfs disk;
    if (fstatvfs(d->fd, &disk) == 0 && disk.f_blocks && (uint64_t)disk.f_bavail * disk.f_frsize < d->size - held)
        return error_set(error, PL_ERR_IO, "it needs %.0f MB more, but only %.0f MB is free for %s (HF_HOME moves it)",
                         (double)(d->size - held) / 1e6, (double)disk.f_bavail * disk.f_frsize / 1e6, r->hub->cache);
    if (d->size >= WORTH_A_NOTICE_BYTES && held < d->size)
        notice_send(&r->hub->options.notices, "%s %s of %s (%.0f MB)", held ? "resuming" : "downloading", d->name,
                    r->repo, (double)d->size / 1e6);
    if (held < d->size) {
        TRY(cache_check_size_limit("it", d->size, error));
        TRY(fetch_from(d, held, error));
    }
    if (digest_matches(d)) return PL_OK;
    return error_set(error, PL_ERR_FORMAT, "what arrived does not match its checksum, and was discarded; try again");
}

static pl_status fetch_blob(download *d, pl_error *error) {
    TRY(cache_make_parents(d->partial.text, error));
    d->fd = open(d->partial.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (d->fd < 0) return cache_cannot_write(d->partial.text, error);
    uint64_t held = digest_file(d, d->fd);
    pl_status status = held <= d->size ? fetch_rest(d, held, error) : PL_ERR_FORMAT;
    if (status == PL_ERR_FORMAT && held) { /* the fault may be in what an earlier run left */
        digest_start(d);
        status = ftruncate(d->fd, 0) == 0 ? fetch_rest(d, 0, error) : cache_cannot_write(d->partial.text, error);
    }
    if (status == PL_OK && (fsync(d->fd) != 0 || rename(d->partial.text, d->blob.text) != 0))
        status = cache_cannot_write(d->blob.text, error);
    if (status == PL_ERR_FORMAT || (status != PL_OK && lseek(d->fd, 0, SEEK_END) == 0)) unlink(d->partial.text);
    close(d->fd);
    return status;
}

static pl_status link_blob(const download *d, pl_error *error) {
    TRY(cache_make_parents(d->link.text, error));
    buf target = {0};
    for (const char *slash = d->name; (slash = strchr(slash, '/')); slash++) buf_puts(&target, "../");
    buf_printf(&target, "../../blobs/%s", d->hash);
    unlink(d->link.text);
    /* Where the file system has no links, the snapshot holds the file itself. */
    bool linked =
        (!target.failed && symlink(target.data, d->link.text) == 0) || rename(d->blob.text, d->link.text) == 0;
    pl_status status = linked ? PL_OK : cache_cannot_write(d->link.text, error);
    buf_free(&target);
    return status;
}

static pl_status fetch_under_lock(download *d, bool verify, pl_error *error) {
    cache_path path = cache_lock_file(d->revision, d->hash);
    TRY(cache_make_parents(path.text, error));
    int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (lock < 0) return cache_cannot_write(path.text, error);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        notice_send(&d->revision->hub->options.notices, "waiting for another download of %s", d->name);
        while (flock(lock, LOCK_EX) != 0 && errno == EINTR) continue;
    }
    pl_status status = is_intact(d, d->blob.text, verify) ? PL_OK : fetch_blob(d, error);
    if (status == PL_OK && !(is_intact(d, d->link.text, false) && !verify)) status = link_blob(d, error);
    close(lock);
    return status;
}

static download describe(const remote *r, const remote_file *f) {
    return (download){
        .remote = r,
        .revision = &r->revision,
        .name = f->name,
        .hash = f->hash,
        .size = f->size,
        .blob = cache_locate(&r->revision, "blobs/%s", f->hash),
        .partial = cache_locate(&r->revision, "blobs/%s.incomplete", f->hash),
        .link = cache_snapshot_file(&r->revision, f->name),
    };
}

bool download_is_cached(const remote *r, const char *name) {
    remote_file f;
    if (remote_describe(r, name, &f, NULL) != PL_OK) return false;
    download d = describe(r, &f);
    return is_intact(&d, d.link.text, false) || is_intact(&d, d.blob.text, false);
}

pl_status download_file(const remote *r, const char *name, bool verify, pl_error *error) {
    remote_file f;
    TRY(remote_describe(r, name, &f, error));
    download d = describe(r, &f);
    d.digest = EVP_MD_CTX_new();
    if (!d.digest) return error_no_memory(error);
    pl_status status = PL_OK;
    if (!is_intact(&d, d.link.text, verify)) {
        if (access(d.link.text, F_OK) == 0)
            notice_send(&r->revision.hub->options.notices, "the cached %s is damaged; downloading it again", name);
        status = fetch_under_lock(&d, verify, error);
    }
    if (status != PL_OK) error_prefix(error, "%s", name);
    EVP_MD_CTX_free(d.digest);
    return status;
}
