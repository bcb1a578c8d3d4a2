/* Gets models by their Hugging Face name, and keeps them in the cache that huggingface_hub uses. Either program can use
 * what the other downloaded, and both can run at once. Only one thread at a time may use a hub. */
#pragma once

#include "hub/model.h"
#include "hub/name.h"
#include "hub/options.h"

pl_status hub_create(const hub_options *options, hub **out, pl_error *error);
void hub_destroy(hub *h);

/* Finds the owner of a cached repo[@REVISION][:QUANT], ignoring case. PL_ERR_IO if no such model is cached, and
 * PL_ERR_INVALID if several are. */
pl_status hub_complete_name(hub *h, const char *text, hub_name *out, pl_error *error);

/* Names the draft head that is published in the same revision as the cached model at `path`, with no request. Offline,
 * only a head that is cached counts. False if there is none. */
bool hub_name_head(hub *h, const char *path, hub_name *out);

/* A model that is wholly in the cache costs no request, unless `refresh` is set: that looks for a newer revision, and
 * checks the cached files against their checksums. */
pl_status hub_get(hub *h, const hub_name *name, bool refresh, hub_model *out, pl_error *error);

/* The same for the first of `repos` that can be had, whose index is put in `chosen`. When that is not the first, the
 * choice is remembered for a day, so that later starts do not ask again for those before it. */
pl_status hub_get_first(hub *h, const char *const *repos, size_t count, bool refresh, size_t *chosen, hub_model *out,
                        pl_error *error);
