/* Keeps the quantized matrices of a safetensors model in a file, so that they are quantized only once.
 * docs/starting.md gives the format.
 *
 * The file can only save time. Every row is checked as it is read, and one that is damaged is quantized again from the
 * model's own files. A file that cannot be written costs a notice. */
#pragma once

#include "base/pool.h"
#include "format/derived_files.h"
#include "loader/source.h"

typedef struct weight_cache weight_cache;

typedef struct {
    derived_folder folder; /* its path is NULL for no cache */
    pool *threads;
    notice_sink notices;
    bool (*on_progress)(void *user, double share_written); /* may be NULL; false cancels */
    void *user;
} weight_cache_options;

/* Finds the model's file, or writes it. *out is NULL if there is none to use, as for a model that is not quantized as
 * it loads. It fails only as loading would. The source's files must stay open until weight_cache_close. */
pl_status weight_cache_open(const model_source *source, const weight_cache_options *options, weight_cache **out,
                            pl_error *error);
void weight_cache_close(weight_cache *cache);

/* As source_tensors, with the same contents. `cache` may be NULL. */
const layer_tensors *weight_cache_tensors(const weight_cache *cache, const model_source *source);
