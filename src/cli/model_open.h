/* Starts an engine as a command's flags describe it. */
#pragma once

#include "cli/model_flags.h"

/* Loads the model that model_resolve found at `path`, with progress and notices on stderr. If the caller has set
 * flags->engine.on_progress, that is called too and can cancel the load. */
pl_status model_open_engine(const model_flags *flags, const char *path, pl_engine **engine, pl_error *error);
