/* Declares the commands. Each gets the arguments that follow its name, and returns the exit code. */
#pragma once

#define COMMAND(name, summary) int command_##name(int argc, char **argv);
#include "cli/commands.def"
#undef COMMAND
