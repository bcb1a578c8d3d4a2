/* The flags that only `paceline serve` has: where it listens, who may call it, and its limits. */
#pragma once

#include "cli/flags.h"
#include "server/server.h"

/* Start from {.config = server_config_defaults()}. */
typedef struct {
    server_config config;
    buf api_keys, origins, hosts; /* comma-separated */
} server_flags;

flag_group server_flag_group(server_flags *flags);
flag_group server_limit_flag_group(server_flags *flags);

/* Call it after parsing. It takes keys from the environment if no flag gave any, and points `config` at the lists. */
pl_status server_flags_finish(server_flags *flags, pl_error *error);

void server_flags_free(server_flags *flags);
