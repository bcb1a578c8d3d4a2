/* The functions of os.h that read files asynchronously, with the kernel's own AIO. For direct reads that is as fast as
 * io_uring, which containers usually forbid. Threads would have to win a core from the computing ones to start a read.
 */
#define _GNU_SOURCE

#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int os_file_reopen_direct(int fd) {
    char self[32]; /* the file's name may by now belong to another */
    snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
    return open(self, O_RDONLY | O_DIRECT | O_CLOEXEC);
}

bool os_read_queue_open(os_read_queue *queue, uint32_t capacity) {
    queue->handle = 0;
    return syscall(SYS_io_setup, (long)capacity, &queue->handle) == 0;
}

void os_read_queue_close(os_read_queue *queue) {
    if (queue->handle) syscall(SYS_io_destroy, queue->handle);
    queue->handle = 0;
}

bool os_read_start(os_read_queue *queue, os_read *read) {
    struct iocb request = {.aio_data = (uintptr_t)read,
                           .aio_lio_opcode = IOCB_CMD_PREAD,
                           .aio_fildes = (uint32_t)read->fd,
                           .aio_buf = (uintptr_t)read->out,
                           .aio_nbytes = read->bytes,
                           .aio_offset = (int64_t)read->offset};
    return syscall(SYS_io_submit, queue->handle, 1L, (struct iocb *[]){&request}) == 1;
}

os_read *os_read_next(os_read_queue *queue, bool waits) {
    struct io_event event = {0};
    long count;
    do count = syscall(SYS_io_getevents, queue->handle, (long)waits, 1L, &event, waits ? NULL : &(struct timespec){0});
    while (count < 0 && errno == EINTR);
    if (count != 1) return NULL;
    os_read *read = (os_read *)(uintptr_t)event.data; /* NOLINT(performance-no-int-to-ptr) */
    read->result = event.res;
    return read;
}
