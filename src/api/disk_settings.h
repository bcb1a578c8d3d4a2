/* Works out the disk tier's settings. Among them is a hash of everything that decides the bits of the KV cache, so that
 * an engine never reads what another model, or other arithmetic, has stored. */
#pragma once

#include "api/handle.h"
#include "store/store.h"

/* With a cache_dir this reads every file of weights, so call it before the draft model's files are closed. */
pl_status disk_settings_choose(const pl_engine *engine, const pl_engine_options *options, store_settings *out,
                               pl_error *error);
