/* A model that is named without -m, as a command's first word. */
#pragma once

#include "cli/model_flags.h"

/* As cli_parse, for a command whose only operand is the model. `syntax` has no list of operands. */
bool model_word_parse(const flag_syntax *syntax, int argc, char **argv, model_flags *flags, int *exit_code);

/* Whether a word that might also start a prompt names a model, or looks meant to. It asks nothing of the hub. */
bool model_word_is_model(const char *text);

/* Whether what precedes its first slash is a folder here. */
bool model_word_starts_in_folder(const char *word);

/* Whether it ends as a file of weights does. */
bool model_word_names_weights(const char *word);
