/* Opens and loads an engine's draft heads, and makes a drafter of each. */
#include "api/heads.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/pool_lock.h"
#include "kernels/kernels.h"

static pl_status name_head_in_error(head_kind kind, pl_status status, pl_error *error) {
    if (status != PL_OK) error_prefix(error, kind == HEAD_MTP ? "the MTP head" : "the DFlash head");
    return status;
}

pl_status heads_open(head_set *set, const pl_engine_options *options, const model_source *target, backend *device,
                     pl_error *error) {
    source_options how = {.quant = options->quant, .notices = {options->on_notice, options->user}};
    if (options->dflash)
        TRY(name_head_in_error(
            HEAD_DFLASH,
            head_open_dflash(options->dflash, &how, source_config(target), &set->sources[HEAD_DFLASH], error), error));
    if (options->mtp) TRY(name_head_in_error(HEAD_MTP, head_open_mtp(target, &set->sources[HEAD_MTP], error), error));
    for (head_kind kind = 0; kind < HEAD_KINDS; kind++)
        if (set->sources[kind])
            TRY(name_head_in_error(
                kind, model_check_backend(device, head_source_tensors(set->sources[kind])->body, error), error));
    return PL_OK;
}

uint32_t heads_count(const head_set *set) {
    return (set->sources[HEAD_DFLASH] != NULL) + (set->sources[HEAD_MTP] != NULL);
}

uint32_t heads_tap_count(const head_set *set) {
    uint32_t count = 0;
    for (head_kind kind = 0; kind < HEAD_KINDS; kind++)
        if (set->sources[kind]) count += head_source_config(set->sources[kind])->tap_count;
    return count;
}

void heads_count_memory(const head_set *set, kv_type kv, pl_engine_info *info) {
    for (head_kind kind = 0; kind < HEAD_KINDS; kind++) {
        if (!set->sources[kind]) continue;
        info->weight_bytes += head_weight_bytes(set->sources[kind]);
        info->kv_bytes_per_token += head_drafter_bytes_per_token(head_source_config(set->sources[kind]),
                                                                 head_source_tensors(set->sources[kind])->body, kv);
    }
}

static pl_status load(head_set *set, head_kind kind, runner *target, head_drafter_options options,
                      const pl_engine_info *info, model_options how, pl_error *error) {
    const head_source *source = set->sources[kind];
    const head_config *config = head_source_config(source);
    how = head_drafter_needs(config, how, info->max_running);
    options.tensors = head_source_tensors(source);
    TRY(head_create(target, config, options.tensors, &how, &set->heads[kind], error));
    options.head = set->heads[kind];

    /* MTP's checkpoints are the target's own outputs, so no weight of the head is in them. */
    char name_space[128] = "mtp/1";
    if (kind == HEAD_DFLASH) {
        uint64_t digest[2];
        pool_lock *suspended = pool_lock_suspend(); /* hashing the weights is slow, and needs only this thread */
        pl_status status = head_digest(source, digest, error);
        pool_lock_resume(suspended);
        TRY(status);
        snprintf(name_space, sizeof name_space, "dflash/%d/%s/%s/%016" PRIx64 "%016" PRIx64, ARITHMETIC_VERSION,
                 info->device, info->kv_type, digest[0], digest[1]);
    }
    options.name_space = name_space;
    return head_drafter_create(&options, &set->drafters[kind], error);
}

pl_status heads_load(head_set *set, runner *target, head_drafter_options shared, const pl_engine_info *info,
                     model_options how, pl_error *error) {
    for (head_kind kind = 0; kind < HEAD_KINDS; kind++) {
        if (set->sources[kind]) TRY(name_head_in_error(kind, load(set, kind, target, shared, info, how, error), error));
        head_close(set->sources[kind]);
        set->sources[kind] = NULL;
    }
    return PL_OK;
}

void heads_free(head_set *set) {
    for (head_kind kind = 0; kind < HEAD_KINDS; kind++) {
        head_drafter_destroy(&set->drafters[kind]);
        head_destroy(set->heads[kind]);
        head_close(set->sources[kind]);
    }
}
