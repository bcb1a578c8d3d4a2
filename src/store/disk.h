/* Every file operation of the disk tier, in one place so that a test can make any of them fail. Each returns 0 or an
 * errno, and any thread may call them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

enum { DISK_BLOCK_BYTES = 4096 };

/* For tests. If set, it is called before each operation, on the same thread. If it returns an errno, the operation
 * fails with that and is not done. Set it only while no engine exists. */
extern int (*disk_fault)(const char *operation);

/* Makes a folder that only its owner can enter. EPERM if one is there and is another user's. */
int disk_make_private_folder(const char *path);

/* Never follows a link or blocks, and makes files that only their owner can read. Give `fd` to close(). */
int disk_open(const char *path, int flags, int *fd, struct stat *info);

/* These transfer exactly `size` bytes from the start of the file. They are cheaper if `bytes` is aligned to a block. */
int disk_read(int fd, void *bytes, size_t size);
int disk_write(int fd, const void *bytes, size_t size);

/* Takes an exclusive lock, or returns EWOULDBLOCK if another holds it. The lock ends when the descriptor is closed. */
int disk_try_lock(int fd);

int disk_find(const char *path);
int disk_touch(const char *path);
int disk_rename(const char *from, const char *to);
int disk_remove(const char *path);

/* Visits each regular file of a folder, until `visit` returns an errno. */
int disk_list(const char *path, int (*visit)(void *user, const char *name, const struct stat *info), void *user);
