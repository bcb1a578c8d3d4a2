#include "bench/process.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os.h"
#include "bench/interrupt.h"

enum { STOP_GRACE_US = 2000000, STOP_POLL_US = 2000 };

static pl_status find_free_port(uint16_t *port, pl_error *error) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = os_socket_open(AF_INET);
    pl_status status = PL_OK;
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) || getsockname(fd, (struct sockaddr *)&address, &size))
        status = error_set(error, PL_ERR_IO, "cannot find a free port: %s", strerror(errno));
    if (fd >= 0) close(fd);
    *port = ntohs(address.sin_port);
    return status;
}

/* If the program cannot be run, errno goes down `report`, which a successful exec closes. */
static _Noreturn void become_server(char **argv, pid_t parent, int log, int report) {
    setpgid(0, 0);
    os_die_with_parent();
    unsetenv("PACELINE_API_KEY"); /* the benchmark sends no key */
    unsetenv("LLAMA_API_KEY");
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (getppid() == parent && dup2(nothing, STDIN_FILENO) >= 0 && dup2(log, STDOUT_FILENO) >= 0 &&
        dup2(log, STDERR_FILENO) >= 0)
        execvp(argv[0], argv);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) < 0 ? 126 : 127);
}

static pl_status spawn(char **argv, int log, server_process *process, pl_error *error) {
    int report[2];
    if (!os_pipe_open(report)) return error_set(error, PL_ERR_IO, "cannot make a pipe: %s", strerror(errno));
    pid_t parent = getpid();
    process->started_us = clock_now_us();
    pid_t pid = fork();
    if (pid == 0) become_server(argv, parent, log, report[1]);
    int cause = pid < 0 ? errno : 0;
    close(report[1]);
    while (read(report[0], &cause, sizeof cause) < 0 && errno == EINTR) continue;
    close(report[0]);
    if (pid > 0) process->pid = pid;
    if (!cause) return PL_OK;
    process_stop(process);
    return error_set(error, PL_ERR_IO, "cannot run %s: %s", argv[0], strerror(cause));
}

static pl_status start_logged(const words *argv, const char *log_path, server_process *process, pl_error *error) {
    int log = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (log < 0) return error_set(error, PL_ERR_IO, "cannot write %s: %s", log_path, strerror(errno));
    buf line = {0};
    words_join(argv, &line);
    dprintf(log, "$ %s\n", buf_text(&line));
    buf_free(&line);
    pl_status status = spawn(argv->items, log, process, error);
    close(log);
    return status;
}

pl_status process_start(const words *command, const char *log_path, server_process *out, pl_error *error) {
    *out = (server_process){0};
    TRY(find_free_port(&out->port, error));
    char port[8];
    snprintf(port, sizeof port, "%u", out->port);
    words argv = {0};
    words_add_all(&argv, command->items, command->count);
    words_add_all(&argv, (char *[]){"--host", "127.0.0.1", "--port", port}, 4);
    pl_status status = argv.failed ? error_no_memory(error) : start_logged(&argv, log_path, out, error);
    words_clear(&argv);
    return status;
}

pl_status process_check_running(const server_process *process, pl_error *error) {
    siginfo_t end = {0};
    /* Left unreaped, so that no other process can take its id before process_stop signals the group. */
    if (waitid(P_PID, (id_t)process->pid, &end, WEXITED | WNOHANG | WNOWAIT) != 0 || !end.si_pid) return PL_OK;
    if (end.si_code == CLD_EXITED)
        return error_set(error, PL_ERR_IO, "the server exited with status %d", end.si_status);
    return error_set(error, PL_ERR_IO, "the server died of signal %d (%s)", end.si_status, strsignal(end.si_status));
}

uint64_t process_peak_bytes(const server_process *process) {
    return os_group_peak_memory(process->pid);
}

void process_stop(server_process *process) {
    if (!process->pid) return;
    kill(-process->pid, SIGTERM);
    int64_t deadline = clock_now_us() + STOP_GRACE_US;
    while (process_check_running(process, NULL) == PL_OK && clock_now_us() < deadline) interrupt_sleep_us(STOP_POLL_US);
    kill(-process->pid, SIGKILL);
    while (waitpid(process->pid, NULL, 0) < 0 && errno == EINTR) continue;
    process->pid = 0;
}
