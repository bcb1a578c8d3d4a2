/* The program's entry: finds the command that the first argument names, and runs it. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/limit.h"
#include "base/os.h"
#include "cli/cli.h"
#include "cli/commands.h"

typedef struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} command;

static const command commands[] = {
#define COMMAND(name, summary) {#name, summary, command_##name},
#include "cli/commands.def"
#undef COMMAND
    {0},
};

static void print_usage(FILE *out) {
    fputs("Usage: paceline COMMAND [FLAGS]\n\nCommands:\n", out);
    for (const command *c = commands; c->name; c++) fprintf(out, "  %-12s%s\n", c->name, c->summary);
    fputs("\n'paceline COMMAND --help' lists a command's flags; 'paceline --version' prints the version.\n", out);
}

static int run_command(const char *name, int argc, char **argv) {
    flag_guess guess = {.word = name};
    for (const command *c = commands; c->name; c++) {
        if (strcmp(c->name, name) == 0) return c->run(argc, argv);
        flag_guess_offer(&guess, c->name, strlen(c->name));
    }
    if (*guess.best)
        cli_notice("error: unknown command '%s'; did you mean '%s'?", name, guess.best);
    else if (name[0] == '-')
        cli_notice("error: a command must come before %s, as in 'paceline serve %s' (see 'paceline --help')", name,
                   name);
    else
        cli_notice("error: unknown command '%s' (see 'paceline --help')", name);
    return CLI_EXIT_USAGE;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return CLI_EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("paceline " PACELINE_VERSION);
        return CLI_EXIT_OK;
    }
    if (strcmp(argv[1], "help") == 0 && argc > 2) return run_command(argv[2], 1, (char *[]){"--help", NULL});
    if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_usage(stdout);
        return CLI_EXIT_OK;
    }
    return run_command(argv[1], argc - 2, argv + 2);
}

int main(int argc, char **argv) {
    os_quiet_hwloc();
    signal(SIGXFSZ, SIG_IGN); /* a write past `ulimit -f` then fails as on a full disk */
    int exit_code = dispatch(argc, argv);
    if (exit_code != CLI_EXIT_OK || (fflush(stdout) == 0 && !ferror(stdout))) return exit_code;
    cli_notice("error: cannot write the output: %s", limit_strerror(errno).text);
    return CLI_EXIT_FAILURE;
}
