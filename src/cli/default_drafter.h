/* The drafter that a command uses when its flags name none: a head that was published beside the model, or else the
 * draft model that a recipe names. Only `pull` downloads one, and no trouble with one stops a command. */
#pragma once

#include "cli/model_resolve.h"

/* Finds the default drafter of the model at `path`, if it is on this machine and memory allows. Otherwise `out` is
 * zeroed, and a notice says what is missing. */
void default_drafter_find(const model_flags *flags, const char *path, local_model *out);

/* Downloads it, and says so. */
void default_drafter_pull(const model_flags *flags, const char *path);
