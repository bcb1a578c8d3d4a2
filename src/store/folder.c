#include "store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/limit.h"
#include "base/mem.h"
#include "store/disk.h"
#include "store/ranking.h"

#define LOCK_NAME "usage"
#define PARTIAL_NAME "partial"

/* A file counts against the budget in whole blocks, plus an allowance for its name. Eviction frees a tenth more than
 * it must, so that it is rare. */
enum { NAME_BYTES = 128, EMPTY_BYTES = 2 * DISK_BLOCK_BYTES, EVICTED_SHARE = 10 };
enum { LOCK_PAUSE_US = 500, LOCK_TRIES = 10000 };

typedef struct {
    char text[PATH_MAX + ENTRY_NAME_SIZE];
} full_path;

static full_path path_of_name(const store_folder *f, const char *name) {
    full_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", f->path, name);
    return path;
}

static full_path path_of(const store_folder *f, entry_short_id id) {
    char name[ENTRY_NAME_SIZE];
    entry_write_name(id, name);
    return path_of_name(f, name);
}

static pl_status explain(int failure, const char *verb, const char *path, pl_error *error) {
    return failure ? error_set(error, PL_ERR_IO, "cannot %s %s: %s", verb, path, limit_strerror(failure).text) : PL_OK;
}

pl_status folder_open(const char *path, uint64_t budget_bytes, store_folder *out, pl_error *error) {
    char absolute[PATH_MAX];
    TRY(file_make_folders(path, error));
    if (!realpath(path, absolute)) return explain(errno, "find", path, error);
    TRY(file_join(absolute, "prefixes", out->path, error));
    out->budget_bytes = budget_bytes;
    int failure = disk_make_private_folder(out->path);
    if (failure == EPERM)
        return error_set(error, PL_ERR_IO, "%s is another user's; name a folder of your own", out->path);
    return explain(failure, "make the folder", out->path, error);
}

/* ---- Reading ---- */

bool folder_has(const store_folder *f, const entry_id *id) {
    full_path path = path_of(f, entry_short_id_of(id));
    return !disk_find(path.text);
}

bool folder_touch(const store_folder *f, const entry_id *id) {
    full_path path = path_of(f, entry_short_id_of(id));
    return !disk_touch(path.text);
}

static pl_status read_checked(const char *path, const store_key *wanted, uint8_t *bytes, size_t size, pl_error *error) {
    int fd;
    struct stat info;
    TRY(explain(disk_open(path, O_RDONLY, &fd, &info), "open", path, error));
    bool fits = (uint64_t)info.st_size == size;
    int failure = fits ? disk_read(fd, bytes, size) : 0;
    close(fd);
    TRY(explain(failure, "read", path, error));
    if (!fits) return error_set(error, PL_ERR_FORMAT, "it has %lld bytes, not %zu", (long long)info.st_size, size);
    store_key key;
    TRY(entry_parse(bytes, size, &key, error));
    return memcmp(&key, wanted, sizeof key) == 0 ? PL_OK : error_set(error, PL_ERR_FORMAT, "it holds another entry");
}

pl_status folder_read(const store_folder *f, const entry_id *id, uint8_t *bytes, size_t size, pl_error *error) {
    full_path path = path_of(f, entry_short_id_of(id));
    pl_status status = read_checked(path.text, &id->key, bytes, size, error);
    if (status != PL_ERR_FORMAT) return status;
    disk_remove(path.text);
    error_prefix(error, "%s is damaged", path.text);
    return status;
}

/* ---- The budget ---- */

static uint64_t charge_for(uint64_t size) {
    return round_up(size, DISK_BLOCK_BYTES) + NAME_BYTES;
}

typedef struct {
    ranked_entry *entries;
    size_t count, capacity;
    uint64_t bytes;
} listing;

static int add_to_listing(void *user, const char *name, const struct stat *info) {
    listing *all = user;
    ranked_entry e = {.used_ns = info->st_mtim.tv_sec % (INT64_MAX / 2000000000) * 1000000000 + info->st_mtim.tv_nsec,
                      .bytes = charge_for((uint64_t)info->st_size)};
    if (!entry_read_name(name, &e.id)) return 0;
    if (!mem_reserve(&all->entries, &all->capacity, all->count + 1, sizeof e)) return ENOMEM;
    all->entries[all->count++] = e;
    all->bytes += e.bytes;
    return 0;
}

static pl_status evict(const store_folder *f, listing *all, uint64_t most_bytes, pl_error *error) {
    if (!rank_entries(all->entries, all->count)) return error_no_memory(error);
    for (size_t i = all->count; i-- && all->bytes > most_bytes;) {
        full_path path = path_of(f, all->entries[i].id);
        int failure = disk_remove(path.text);
        if (failure != ENOENT) TRY(explain(failure, "remove", path.text, error));
        all->bytes -= all->entries[i].bytes;
    }
    return PL_OK;
}

/* Under the lock. Leaves room for `wanted` bytes, which fit the budget. */
static pl_status measure_and_evict(const store_folder *f, uint64_t wanted, uint64_t *used, pl_error *error) {
    listing all = {.bytes = EMPTY_BYTES};
    uint64_t room = f->budget_bytes - wanted, most_bytes = room - room / EVICTED_SHARE;
    pl_status status = explain(disk_list(f->path, add_to_listing, &all), "list", f->path, error);
    if (status == PL_OK && all.bytes > (wanted ? most_bytes : room)) status = evict(f, &all, most_bytes, error);
    mem_free(all.entries);
    *used = all.bytes;
    return status;
}

/* Under the lock. The count is stored with its complement, so that damage shows. */
static pl_status reserve(const store_folder *f, int lock, uint64_t wanted, pl_error *error) {
    uint64_t used[2];
    bool is_known = wanted && !disk_read(lock, used, sizeof used) && used[0] == ~used[1];
    if (!is_known || used[0] > f->budget_bytes - wanted) TRY(measure_and_evict(f, wanted, &used[0], error));
    used[0] += wanted;
    used[1] = ~used[0];
    return explain(disk_write(lock, used, sizeof used), "write in", f->path, error);
}

/* ---- Writing ---- */

/* The folder is made again if someone has cleared the cache by removing it. */
static pl_status take_lock(const store_folder *f, int *lock, pl_error *error) {
    full_path path = path_of_name(f, LOCK_NAME);
    struct stat info;
    int failure = disk_open(path.text, O_RDWR | O_CREAT, lock, &info);
    if (failure == ENOENT) {
        char above[PATH_MAX];
        snprintf(above, sizeof above, "%.*s/", (int)(strrchr(f->path, '/') - f->path), f->path);
        TRY(folder_open(above, 0, &(store_folder){0}, error));
        failure = disk_open(path.text, O_RDWR | O_CREAT, lock, &info);
    }
    TRY(explain(failure, "open", path.text, error));
    for (int tries = 0; (failure = disk_try_lock(*lock)) == EWOULDBLOCK && tries < LOCK_TRIES; tries++)
        usleep(LOCK_PAUSE_US);
    if (failure) close(*lock);
    return explain(failure, "lock", path.text, error);
}

/* The caller holds the lock, so any partial file was left by a writer that died. */
static pl_status clear_partial(const store_folder *f, pl_error *error) {
    full_path partial = path_of_name(f, PARTIAL_NAME);
    int failure = disk_remove(partial.text);
    return explain(failure == ENOENT ? 0 : failure, "remove", partial.text, error);
}

/* There is no fsync, because a file that a power cut tears fails its checksum. */
static pl_status put_file(const store_folder *f, entry_short_id id, const uint8_t *bytes, size_t size,
                          pl_error *error) {
    full_path partial = path_of_name(f, PARTIAL_NAME), path = path_of(f, id);
    int fd;
    int failure = disk_open(partial.text, O_WRONLY | O_CREAT | O_EXCL, &fd, &(struct stat){0});
    if (!failure) {
        failure = disk_write(fd, bytes, size);
        close(fd);
    }
    if (!failure) failure = disk_rename(partial.text, path.text);
    if (failure) disk_remove(partial.text);
    return explain(failure, "write", path.text, error);
}

static bool has_parent(const store_folder *f, entry_short_id parent) {
    full_path path = path_of(f, parent);
    return !parent.self || !disk_find(path.text);
}

pl_status folder_write(const store_folder *f, const entry_id *id, entry_short_id parent, uint8_t *bytes, size_t size,
                       pl_error *error) {
    if (charge_for(size) + EMPTY_BYTES > f->budget_bytes)
        return error_set(error, PL_ERR_IO, "an entry of %.1f MiB does not fit the budget", (double)size / (1 << 20));
    if (!has_parent(f, parent)) return PL_OK;
    entry_seal(bytes, size, &id->key);
    int lock;
    TRY(take_lock(f, &lock, error));
    pl_status status = clear_partial(f, error);
    if (status == PL_OK) status = reserve(f, lock, charge_for(size), error);
    if (status == PL_OK && has_parent(f, parent)) status = put_file(f, entry_short_id_of(id), bytes, size, error);
    close(lock);
    return status;
}

pl_status folder_tidy(const store_folder *f, pl_error *error) {
    int lock;
    TRY(take_lock(f, &lock, error));
    pl_status status = clear_partial(f, error);
    if (status == PL_OK) status = reserve(f, lock, 0, error);
    close(lock);
    return status;
}
