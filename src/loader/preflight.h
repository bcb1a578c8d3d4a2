/* What can be learned about a model before its weights have been downloaded.
 *
 * A stand-in for a file of weights has that file's size and its first bytes, and zeros after them. source_open accepts
 * stand-ins once they hold their whole headers and the ranges that preflight_gguf names. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* Refuses a folder whose config.json describes a model that cannot be run. No other file is read. */
pl_status preflight_config(const char *folder, pl_error *error);

/* Whether a folder's config.json, or a GGUF file's header, is a draft head's. Whether that fits its target is not
 * checked. */
bool preflight_is_head(const char *path);

/* The least that the header of a stand-in can take, given the bytes that it holds so far. The header is whole once it
 * holds that many. A corrupt header counts as whole, and is left for source_open to describe. */
pl_status preflight_header_bytes(const char *path, bool is_gguf, uint64_t *bytes, pl_error *error);

typedef struct {
    char path[PATH_MAX];
    uint64_t offset, bytes;
} preflight_range;

typedef struct {
    preflight_range ranges[3]; /* the settings that GGUF stores as tensors, and that opening reads */
    size_t range_count;
} gguf_preflight;

pl_status preflight_gguf(const char *path, gguf_preflight *out, pl_error *error);
