/* What the disk tier (store.h) is created from: the user's settings, and the parts of the engine that it works on. */
#pragma once

#include "kv/cache.h"
#include "store/key.h"

enum { STORE_MAX_DRAFTERS = 6 };

typedef struct {
    const char *folder; /* NULL turns the tier off */
    uint64_t budget_bytes;
    store_key model;    /* a hash of everything that decides the bits of the KV cache, except the tokens and the salt */
    store_key drafters; /* the same for the drafters' checkpoints, except their name spaces */
    notice_sink log;    /* is called on the store's own threads */
} store_settings;

/* One drafter's checkpoints, which are saved beside the pages. */
typedef struct {
    kv_name_space name_space;
    size_t bytes;
} checkpoint_kind;

/* The store borrows all of these. */
typedef struct {
    runner *model;
    kv_cache *cache;
    checkpoint_kind checkpoints[STORE_MAX_DRAFTERS];
    uint32_t checkpoint_count;
    void (*wake)(void *user); /* is called from any thread when store_restore or store_work has more to do */
    void *user;
} store_parts;
