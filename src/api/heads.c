/* Opens and loads an engine's draft heads, and makes a drafter of each. */
#include "api/heads.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/pool_lock.h"
#include "kernels/kernels.h"

static void free_head(head_set *set, size_t place) {
    head_drafter_destroy(&set->drafters[place]);
    head_destroy(set->heads[place]);
    head_close(set->sources[place]);
    set->heads[place] = NULL;
    set->sources[place] = NULL;
}

bool heads_give_up_own(head_set *set, const char *reason) {
    if (!set->own_is_optional) return false;
    notice_send(&set->notices, "the model's own MTP head is not used: %s", reason);
    free_head(set, FROM_TARGET);
    set->own_is_optional = false;
    return true;
}

/* Passes on the result of opening or loading a head, unless the engine can do without that head. */
static pl_status settle(head_set *set, size_t place, head_kind kind, pl_status status, const pl_error *problem,
                        pl_error *error) {
    if (status == PL_OK || (place == FROM_TARGET && heads_give_up_own(set, problem->message))) return PL_OK;
    return error_set(error, status, "the %s: %s", head_title(kind), problem->message);
}

/* ---- Opening ---- */

static pl_status open_head(head_set *set, size_t place, head_kind kind, const char *path, const char *quant,
                           const model_source *target, backend *device, pl_error *error) {
    pl_error problem;
    head_source **source = &set->sources[place];
    pl_status status =
        path ? head_open(path, &(source_options){.quant = quant, .notices = set->notices}, target, source, &problem)
             : head_open_mtp(target, source, &problem);
    if (status == PL_OK) status = model_check_backend(device, head_source_tensors(*source)->body, &problem);
    return settle(set, place, kind, status, &problem, error);
}

pl_status heads_open(head_set *set, const pl_engine_options *options, const model_source *target, backend *device,
                     pl_error *error) {
    set->notices = (notice_sink){options->on_notice, options->user};
    const char *const paths[] = {[FROM_DRAFT_MODEL] = options->draft_model, [FROM_DFLASH] = options->dflash};
    bool has_mtp = false;
    for (size_t place = 0; place < FROM_TARGET; place++) {
        if (!paths[place]) continue;
        head_kind kind;
        TRY(head_kind_at(paths[place], &kind, error));
        if (kind == NOT_A_HEAD && place == FROM_DRAFT_MODEL) continue;
        TRY(open_head(set, place, kind == NOT_A_HEAD ? HEAD_DFLASH : kind, paths[place], options->quant, target, device,
                      error));
        has_mtp |= kind == HEAD_MTP;
    }
    /* An MTP head that was given takes the place of the model's own. */
    if (has_mtp || options->no_mtp || (!options->mtp && !source_has_mtp(target))) return PL_OK;
    set->own_is_optional = !options->mtp;
    return open_head(set, FROM_TARGET, HEAD_MTP, NULL, NULL, target, device, error);
}

uint32_t heads_count(const head_set *set) {
    uint32_t count = 0;
    for (size_t place = 0; place < HEAD_PLACES; place++) count += set->sources[place] != NULL;
    return count;
}

uint32_t heads_tap_count(const head_set *set) {
    uint32_t count = 0;
    for (size_t place = 0; place < HEAD_PLACES; place++)
        if (set->sources[place]) count += head_source_config(set->sources[place])->tap_count;
    return count;
}

void heads_count_memory(const head_set *set, kv_type kv, pl_engine_info *info) {
    for (size_t place = 0; place < HEAD_PLACES; place++) {
        const head_source *source = set->sources[place];
        if (!source) continue;
        info->weight_bytes += head_weight_bytes(source);
        info->kv_bytes_per_token +=
            head_drafter_bytes_per_token(head_source_config(source), head_source_tensors(source)->body, kv);
    }
}

/* ---- Loading ---- */

typedef struct {
    char text[512];
} name_space;

/* A head that drafts blocks stores its own keys and values. The others store the target's hidden states, so only the
 * choice of those matters, and every MTP head of a model makes the same choice. */
static pl_status name_checkpoints(const head_source *source, const pl_engine_info *info, kv_type kv, name_space *out,
                                  pl_error *error) {
    const head_config *config = head_source_config(source);
    if (!head_drafts_blocks(config->kind)) {
        int length = snprintf(out->text, sizeof out->text, "%s/1", head_name(config->kind));
        for (uint32_t tap = 0; config->kind != HEAD_MTP && tap < config->tap_count; tap++)
            length += snprintf(out->text + length, sizeof out->text - (size_t)length, "/%" PRIu32, config->taps[tap]);
        return PL_OK;
    }
    uint64_t digest[2];
    pool_lock *suspended = pool_lock_suspend(); /* hashing the weights is slow, and needs only this thread */
    pl_status status = head_digest(source, kv, digest, error);
    pool_lock_resume(suspended);
    TRY(status);
    snprintf(out->text, sizeof out->text, "%s/%d/%s/%s/%016" PRIx64 "%016" PRIx64, head_name(config->kind),
             ARITHMETIC_VERSION, info->device, info->kv_type, digest[0], digest[1]);
    return PL_OK;
}

static pl_status load(head_set *set, size_t place, runner *target, head_drafter_options options,
                      const pl_engine_info *info, model_options how, pl_error *error) {
    const head_source *source = set->sources[place];
    const head_config *config = head_source_config(source);
    how = head_drafter_needs(config, how, info->max_running);
    options.tensors = head_source_tensors(source);
    TRY(head_create(target, config, options.tensors, &how, &set->heads[place], error));
    options.head = set->heads[place];
    name_space name;
    TRY(name_checkpoints(source, info, how.kv, &name, error));
    options.name_space = name.text;
    return head_drafter_create(&options, &set->drafters[place], error);
}

pl_status heads_load(head_set *set, runner *target, head_drafter_options shared, const pl_engine_info *info,
                     model_options how, pl_error *error) {
    for (size_t place = 0; place < HEAD_PLACES; place++) {
        if (!set->sources[place]) continue;
        pl_error problem;
        head_kind kind = head_source_config(set->sources[place])->kind;
        TRY(settle(set, place, kind, load(set, place, target, shared, info, how, &problem), &problem, error));
        head_close(set->sources[place]);
        set->sources[place] = NULL;
    }
    return PL_OK;
}

void heads_free(head_set *set) {
    for (size_t place = 0; place < HEAD_PLACES; place++) free_head(set, place);
}
