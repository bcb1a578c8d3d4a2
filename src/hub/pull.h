/* Brings one model from the hub into the cache: its config, then its small files and headers, then its weights. */
#pragma once

#include "hub/model.h"
#include "hub/name.h"
#include "hub/options.h"

/* With `verify`, cached files are checked against their checksums. */
pl_status pull_model(hub *h, const hub_name *name, bool verify, hub_model *out, pl_error *error);
