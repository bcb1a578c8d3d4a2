/* Prints what every command may print on stderr: notices, errors and the progress bar. It also prints the help. */
#include "cli/cli.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/printable.h"

enum { BAR_CELLS = 24, REDRAW_US = 100000 };

static _Atomic int64_t bar_drawn_us; /* 0 while no bar is showing */

void cli_progress(const char *label, double share, const char *detail) {
    int64_t now = clock_now_us();
    if (now - bar_drawn_us < REDRAW_US || !isatty(STDERR_FILENO)) return;
    bar_drawn_us = now;
    share = share > 0 ? MIN(share, 1) : 0;
    char bar[BAR_CELLS + 1] = {0}, text[256], line[sizeof text];
    for (int cell = 0; cell < BAR_CELLS; cell++) bar[cell] = cell < (int)(share * BAR_CELLS) ? '#' : '-';
    snprintf(text, sizeof text, "[%s] %3d%%  %s  %s", bar, (int)(share * 100), label, detail ? detail : "");
    struct winsize window;
    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    printable_line(line, MIN(sizeof line, (size_t)columns), text, strlen(text));
    fprintf(stderr, "\r%s\033[K", line);
}

void cli_progress_end(void) {
    if (atomic_exchange(&bar_drawn_us, 0)) fputs("\r\033[K", stderr);
}

static void print_notice(void *user, const char *message) {
    (void)user;
    cli_progress_end();
    char line[1024];
    printable_line(line, sizeof line, message, strlen(message));
    fprintf(stderr, "paceline: %s\n", line);
}

const notice_sink cli_notices = {.send = print_notice};

void cli_notice(const char *format, ...) {
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    print_notice(NULL, message);
}

int cli_exit_code(pl_status status, const pl_error *error) {
    cli_progress_end();
    if (status == PL_OK) return CLI_EXIT_OK;
    cli_notice("error: %s", error->message);
    return CLI_EXIT_FAILURE;
}

int cli_usage_error(const flag_syntax *syntax, const char *format, ...) {
    char message[600];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    cli_notice("error: %s (see 'paceline %.*s --help')", message, (int)strcspn(syntax->usage, " "), syntax->usage);
    return CLI_EXIT_USAGE;
}

static int print_help(const flag_syntax *syntax) {
    buf help = {0};
    flags_write_help(syntax, &help);
    fputs(buf_text(&help), stdout);
    buf_free(&help);
    return CLI_EXIT_OK;
}

bool cli_parse(const flag_syntax *syntax, int argc, char **argv, int *exit_code) {
    flag_result result = {0};
    pl_error error;
    pl_status status = flags_parse(syntax, argc, argv, &result, &error);
    *exit_code = status != PL_OK ? cli_usage_error(syntax, "%s", error.message)
                 : result.help   ? print_help(syntax)
                                 : CLI_EXIT_OK;
    bool proceed = status == PL_OK && !result.help;
    if (proceed && result.ignored.length) cli_notice("these flags have no effect here: %s", result.ignored.data);
    buf_free(&result.ignored);
    return proceed;
}
