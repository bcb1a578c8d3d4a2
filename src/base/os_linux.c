/* The functions of os.h that are system calls on Linux. This file uses only the C library, so the thread pool and the
 * kernels link without any other. */
#define _GNU_SOURCE

#include "base/os.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <linux/mempolicy.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/mem.h"

enum { HUGE_PAGE = 2 << 20 };

int os_event_open(void) {
    return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
}

void os_event_signal(int event) {
    eventfd_write(event, 1);
}

void os_event_clear(int event) {
    eventfd_t count;
    eventfd_read(event, &count);
}

void os_futex_wait(_Atomic uint32_t *word, uint32_t expected) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, NULL, NULL, 0);
}

void os_futex_wake_all(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static size_t mapped_size(size_t bytes) {
    return round_up(bytes ? bytes : 1, (size_t)sysconf(_SC_PAGESIZE));
}

void *os_map_pages(size_t bytes) {
    size_t size = mapped_size(bytes);
    char *start =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return NULL;
    /* Huge pages need an aligned start, so map too much and trim both ends. */
    size_t lead = round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (lead) munmap(start, lead);
    munmap(start + lead + size, HUGE_PAGE - lead);
    madvise(start + lead, size, MADV_HUGEPAGE);
    return start + lead;
}

void os_unmap_pages(void *pages, size_t bytes) {
    munmap(pages, mapped_size(bytes));
}

/* Left to adjust these thresholds itself, glibc keeps for each thread the largest block that it ever freed. */
void os_heap_release_large_blocks(size_t bytes) {
    mallopt(M_MMAP_THRESHOLD, (int)bytes);
    mallopt(M_TRIM_THRESHOLD, (int)(4 * bytes));
}

void os_heap_trim(void) {
    malloc_trim(0);
}

void os_confine_thread(pthread_t thread, const id_set *cpus) {
    pthread_setaffinity_np(thread, sizeof cpus->words, (const cpu_set_t *)cpus->words);
}

void os_interleave_pages(void *pages, size_t bytes, const id_set *nodes) {
    syscall(SYS_mbind, pages, mapped_size(bytes), (long)MPOL_INTERLEAVE, nodes->words, (long)ID_SET_SIZE, 0L);
}

bool os_may_interleave(void) {
    int policy = -1;
    return syscall(SYS_get_mempolicy, &policy, NULL, 0L, NULL, 0L) == 0 && policy == MPOL_DEFAULT;
}

uint32_t os_logical_cpus(void) {
    return (uint32_t)labs(sysconf(_SC_NPROCESSORS_ONLN));
}

uint64_t os_total_memory(void) {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

bool os_has_arm_dot_product(void) {
#if defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
}

bool os_has_arm_matrix_product(void) {
#if defined(__aarch64__)
    return getauxval(AT_HWCAP2) & HWCAP2_I8MM;
#else
    return false;
#endif
}

bool os_allow_amx(void) {
#if defined(__x86_64__)
    enum {
        REQUEST_PERMISSION = 0x1023,
        TILE_DATA = 18
    }; /* the headers of Linux before 5.16 lack ARCH_REQ_XCOMP_PERM */
    return syscall(SYS_arch_prctl, (long)REQUEST_PERMISSION, (long)TILE_DATA) == 0;
#else
    return false;
#endif
}

bool os_random_bytes(void *out, size_t size) {
    return getrandom(out, size, GRND_NONBLOCK) == (ssize_t)size;
}

int os_file_open_unnamed(const char *folder) {
    if (access("/proc/self/fd", F_OK) != 0) return -1; /* os_file_link would then fail, after all the writing */
    return open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
}

bool os_file_link(int fd, const char *path) {
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

bool os_file_reserve(int fd, uint64_t size) {
    return fallocate(fd, 0, 0, (off_t)size) == 0;
}

bool os_file_set_direct(int fd, bool direct) {
    return fcntl(fd, F_SETFL, direct ? O_DIRECT : 0) == 0;
}

int os_socket_open(int family) {
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool os_pipe_open(int ends[2]) {
    return pipe2(ends, O_CLOEXEC) == 0;
}

bool os_program_path(char out[PATH_MAX]) {
    return realpath("/proc/self/exe", out);
}

bool os_library_path(char out[PATH_MAX]) {
    static const char in_this_file = 0;
    Dl_info info;
    struct link_map *map = NULL;
    bool in_library = dladdr1(&in_this_file, &info, (void **)&map, RTLD_DL_LINKMAP) && map->l_name[0];
    return in_library ? realpath(map->l_name, out) != NULL : os_program_path(out);
}

void os_die_with_parent(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void *os_memmem(const void *text, size_t length, const void *part, size_t part_length) {
    return memmem(text, length, part, part_length);
}

char *os_strcasestr(const char *text, const char *part) {
    return strcasestr(text, part);
}
