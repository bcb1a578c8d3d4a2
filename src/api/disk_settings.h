/* The disk tier's settings, with the key of all that decides the bits of an engine's state. */
#pragma once

#include "api/handle.h"
#include "store/store.h"

/* With a cache_dir it reads every file of weights, so call it while the sources hold them. */
pl_status disk_settings_choose(const pl_engine *engine, const pl_engine_options *options, store_settings *out,
                               pl_error *error);
