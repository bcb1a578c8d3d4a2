/* What every command shares. Results go to stdout; everything here writes to stderr. Main thread only, except for
 * notices and the bar.
 *
 *     int command_example(int argc, char **argv) {
 *         model_flags model = {0};
 *         const flag_group groups[] = {model_flag_group(&model), {"Output", my_flags, &mine}, {0}};
 *         const flag_syntax syntax = {.usage = "example -m MODEL", .about = "...", .groups = groups};
 *         int exit_code;
 *         if (!cli_parse(&syntax, argc, argv, &exit_code)) return exit_code;
 *         pl_error error;
 *         return cli_exit_code(do_the_work(&model, &error), &error);
 *     }
 */
#pragma once

#include "cli/flags.h"

enum { CLI_EXIT_OK = 0, CLI_EXIT_FAILURE = 1, CLI_EXIT_USAGE = 2 };

/* Parses a command's arguments. False means that the command is over and returns *exit_code: the help or a usage error
 * was printed. Lists may have been filled either way. */
bool cli_parse(const flag_syntax *syntax, int argc, char **argv, int *exit_code);

/* Prints one line and returns CLI_EXIT_USAGE. */
int cli_usage_error(const flag_syntax *syntax, const char *format, ...) PRINTF_LIKE(2);

/* CLI_EXIT_OK for PL_OK; otherwise prints the error's line and returns CLI_EXIT_FAILURE. */
int cli_exit_code(pl_status status, const pl_error *error);

void cli_notice(const char *format, ...) PRINTF_LIKE(1);

/* Sends a module's notices to cli_notice. */
extern const notice_sink cli_notices;

/* Draws a bar in place if stderr is a terminal. Call as often as you like; `detail` may be NULL. */
void cli_progress(const char *label, double share, const char *detail);

/* Erases the bar. Notices and errors do so themselves. */
void cli_progress_end(void);
