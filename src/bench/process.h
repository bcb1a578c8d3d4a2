/* A server as a child process, in a process group of its own so that a wrapper script's children go with it.
 * Main thread only: the child is killed when the thread that started it ends. */
#pragma once

#include <sys/types.h>

#include "bench/words.h"

typedef struct {
    pid_t pid; /* 0 when there is none */
    uint16_t port;
    int64_t started_us;
} server_process;

/* Runs `command` with --host 127.0.0.1 and a free --port. The log gets the whole command line, then all its output. */
pl_status process_start(const words *command, const char *log_path, server_process *out, pl_error *error);

/* An error that says how it ended, if it has. */
pl_status process_check_running(const server_process *process, pl_error *error);

/* The peak resident memory of the processes in its group, summed; 0 when the system does not say. */
uint64_t process_peak_bytes(const server_process *process);

/* SIGTERM, and SIGKILL for whatever is left after a grace period. Accepts a zeroed struct. */
void process_stop(server_process *process);
