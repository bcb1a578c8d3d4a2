/* Writes a model as one GGUF file. */
#pragma once

#include "loader/source.h"

/* Called on the exporting thread; false cancels. */
typedef bool (*export_progress)(void *user, double share_written);

/* Writes the weights as the source holds them, so the file gives the same results as the source. After a failure,
 * whatever was at `path` is unchanged. `progress` may be NULL. */
pl_status source_export(const model_source *source, const char *path, export_progress progress, void *user,
                        pl_error *error);
