/* Writes a model as one GGUF file. */
#pragma once

#include "loader/source.h"

typedef struct {
    bool omits_head;                                    /* leaves out the model's own multi-token prediction head */
    bool (*progress)(void *user, double share_written); /* may be NULL; called on this thread, and false cancels */
    void *user;
} export_options;

/* Writes the weights as the source holds them, so the file gives the same results as the source. After a failure,
 * whatever was at `path` is unchanged. `options` may be NULL. */
pl_status source_export(const model_source *source, const char *path, const export_options *options, pl_error *error);
