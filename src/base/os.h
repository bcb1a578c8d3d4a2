/* Everything that Paceline asks of the operating system beyond POSIX. The rest of src/ is compiled without GNU
 * extensions, and scripts/check_portable.py keeps Linux's headers and paths out of it. A port to another system
 * replaces the os_linux*.c files, and nothing else.
 *
 * Any thread may call these functions. Those that return a descriptor return -1 on failure, and the descriptor is
 * closed on exec. Those that return -1 or false leave the cause in errno. */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/id_set.h"

/* ---- Waking an event loop ---- */

/* Opens a non-blocking descriptor that is readable from os_event_signal until os_event_clear. On Linux it is an
 * eventfd, as pl_engine_event_fd promises. Release it with close(). */
int os_event_open(void);
void os_event_signal(int event);
void os_event_clear(int event);

/* ---- Waiting for another thread ---- */

/* Sleeps until os_futex_wake_all is called on `word`, unless the word already differs from `expected`. It may also
 * return for no reason, so call it in a loop. */
void os_futex_wait(_Atomic uint32_t *word, uint32_t expected);
void os_futex_wake_all(_Atomic uint32_t *word);

/* ---- Memory ---- */

/* Maps zeroed pages that take memory only once they are touched, as huge pages where the system allows. Returns NULL on
 * failure. Other modules call mem_map, which the tests can make fail. */
void *os_map_pages(size_t bytes);
void os_unmap_pages(void *pages, size_t bytes);

/* Makes the C library's allocator return each block of at least `bytes` to the system as soon as it is freed. This
 * affects the whole process, so only the command may call it. */
void os_heap_release_large_blocks(size_t bytes);

/* Returns to the system the freed memory that the allocator still holds. */
void os_heap_trim(void);

/* ---- Placing threads and memory. These affect only speed, so a refusal is not reported ---- */

void os_confine_thread(pthread_t thread, const id_set *cpus);

/* Deals out the pages of a mapping to the nodes in turn, as they are first touched. */
void os_interleave_pages(void *pages, size_t bytes, const id_set *nodes);

/* False if the calling thread already has a memory policy, as from numactl, or if the system allows none. */
bool os_may_interleave(void);

/* ---- What the machine offers ----
 *
 * `root` is NULL for the real system. A test passes a folder that stands in for the system's own files. */

/* The number of threads that os_choose_placement (os_cores.h) gives by default. At least 1. */
uint32_t os_default_threads(const char *root);

/* The container's CPU quota in whole CPUs, rounded down. UINT64_MAX if there is none. */
uint64_t os_cpu_quota(const char *root);

/* How many more bytes the process can use, within the limits of the machine, its container and `ulimit`. Page cache
 * that the kernel can drop counts as free. UINT64_MAX if the system does not say. */
uint64_t os_free_memory(const char *root);

/* Writes the processor's marketing name, or "unknown CPU". */
void os_cpu_name(const char *root, char *out, size_t size);

/* The whole machine's hardware threads and bytes of memory, whatever limits the process has. */
uint32_t os_logical_cpus(void);
uint64_t os_total_memory(void);

/* Whether this is an ARM processor with the dot product instructions. */
bool os_has_arm_dot_product(void);

/* Whether it has i8mm, the product of small matrices of bytes. */
bool os_has_arm_matrix_product(void);

/* Asks leave for every thread of this process to use AMX's tiles. After that, signal stacks must have room for them. */
bool os_allow_amx(void);

/* Keeps hwloc, which counts the cores, from loading plugins and printing warnings. hwloc takes these settings only from
 * the environment, which a library must not change, so the command calls this before it starts any thread. */
void os_quiet_hwloc(void);

/* Fills `out` from the system's random source, without blocking. */
bool os_random_bytes(void *out, size_t size);

/* ---- Files and sockets ---- */

/* Opens a new file in `folder` for writing. It has no name, and so disappears with the process, until os_file_link
 * gives it one. Fails on file systems that cannot do this. */
int os_file_open_unnamed(const char *folder);
bool os_file_link(int fd, const char *path);

/* Allocates the disk space for the first `size` bytes without writing them. Not every file system can. */
bool os_file_reserve(int fd, uint64_t size);

/* Turns direct I/O, which bypasses the page cache, on or off. While it is on, buffers, offsets and sizes must be
 * aligned to the disk's blocks. Not every file system allows it. */
bool os_file_set_direct(int fd, bool direct);

/* Opens a non-blocking stream socket of an address family. */
int os_socket_open(int family);

/* As pipe(), with both ends closed on exec. */
bool os_pipe_open(int ends[2]);

/* ---- Reads that run while the caller computes ---- */

/* What the buffer, the offset and the size of a direct read must be multiples of. */
enum { OS_DIRECT_ALIGNMENT = 4096 };

/* Opens a second descriptor for an open file, which reads with direct I/O. Not every file system allows it. */
int os_file_reopen_direct(int fd);

/* The reads that are under way. Only one thread at a time may use a queue. */
typedef struct {
    unsigned long handle; /* 0 if it is not open */
} os_read_queue;

typedef struct {
    int fd; /* from os_file_reopen_direct */
    uint64_t offset;
    void *out;
    size_t bytes;
    int64_t result; /* once it has finished: the bytes read, or a negative number for a failure */
} os_read;

/* A sandbox may refuse this. Closing waits for the reads that are under way, and accepts a queue that is not open. */
bool os_read_queue_open(os_read_queue *queue, uint32_t capacity);
void os_read_queue_close(os_read_queue *queue);

/* Starts a read, which must stay where it is until it has finished. */
bool os_read_start(os_read_queue *queue, os_read *read);

/* Returns a read that has finished. If there is none yet, it waits for one or returns NULL. With `waits`, NULL means a
 * failure of the queue itself. */
os_read *os_read_next(os_read_queue *queue, bool waits);

/* ---- Processes ---- */

/* Writes the absolute path of the running program. */
bool os_program_path(char out[PATH_MAX]);

/* Writes the absolute path of the file that holds Paceline's code: the shared library, or else the program. */
bool os_library_path(char out[PATH_MAX]);

/* Has the calling process killed when the thread that forked it ends. Safe to call between fork and exec. */
void os_die_with_parent(void);

/* The sum of the peak resident memory, in bytes, of the processes in a process group. 0 if the system does not say. */
uint64_t os_group_peak_memory(pid_t group);

/* ---- String functions that every Unix has, but that glibc declares only as GNU extensions ---- */

void *os_memmem(const void *text, size_t length, const void *part, size_t part_length);
char *os_strcasestr(const char *text, const char *part);
