/* Checks an engine's options for speculative decoding, and loads the drafters that they ask for. */
#include "api/drafters.h"

#include <stdio.h>
#include <string.h>

#include "api/sized.h"
#include "base/mem.h"
#include "base/text.h"
#include "draft/lookup/lookup.h"
#include "draft/model_drafter.h"

/* There is lookup, and a drafter from each place that a head can come from. */
enum { MOST_OWN_DRAFTERS = MAX_DRAFTERS - 1 - HEAD_PLACES, MOST_TAPS = 64 };

static pl_status check_members(const pl_drafter *d, pl_error *error) {
    const struct {
        const char *name;
        bool present;
    } needed[] = {
        {"name", d->name},
        {"open", d->open},
        {"dispose", d->dispose},
        {"row_count", d->row_count},
        {"prepare_append", d->prepare_append},
        {"append", d->append},
        {"dispose_prepared", d->dispose_prepared},
        {"filter_rows", d->filter_rows},
        {"draft", d->draft},
        {"commit", d->commit},
        {"name_space, which capture needs", !d->capture || d->name_space},
        {"checkpoint_bytes, which capture needs", !d->capture || d->checkpoint_bytes},
        {"tap_layers, which tap_count needs", !d->tap_count || d->tap_layers},
    };
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!needed[i].present) return error_set(error, PL_ERR_INVALID, "a drafter lacks %s", needed[i].name);
    if (d->backlog && d->tap_count)
        return error_set(error, PL_ERR_INVALID, "drafter %s has both backlog and tap_layers", d->name);
    if (d->tap_count <= MOST_TAPS) return PL_OK;
    return error_set(error, PL_ERR_INVALID, "drafter %s has %u taps; the limit is %d", d->name, d->tap_count,
                     MOST_TAPS);
}

static pl_status add(drafter_set *set, const pl_drafter *given, pl_error *error) {
    pl_drafter d = PL_DRAFTER_INIT;
    TRY(sized_read(given, &d, sizeof d, "PL_DRAFTER_INIT", error));
    TRY(check_members(&d, error));
    for (uint32_t i = 0; i < set->config.drafter_count; i++)
        if (strcmp(set->list[i].name, d.name) == 0)
            return error_set(error, PL_ERR_INVALID, "two drafters are named %s", d.name);
    set->list[set->config.drafter_count++] = d;
    return PL_OK;
}

/* The two vocabularies must agree on every token that both have. Their sizes may differ a little, because the models of
 * one family often differ in padding, or in the added tokens at the end. */
static pl_status check_vocabulary(const model_source *target, const model_source *draft, pl_error *error) {
    enum { MOST_DIFFERENCE = 512 };
    const tokenizer *ours = source_tokenizer(target), *theirs = source_tokenizer(draft);
    uint32_t our_size = tokenizer_size(ours), their_size = tokenizer_size(theirs), shared = MIN(our_size, their_size);
    if (MAX(our_size, their_size) - shared > MIN(MOST_DIFFERENCE, shared / 8))
        return error_set(error, PL_ERR_INVALID,
                         "its vocabulary has %u tokens and the model's has %u; use one with the same tokenizer",
                         their_size, our_size);
    for (pl_token token = 0; token < (pl_token)shared; token++) {
        pl_string a = tokenizer_token_bytes(ours, token), b = tokenizer_token_bytes(theirs, token);
        if (!a.length || !b.length || (tokenizer_is_control(ours, token) && tokenizer_is_control(theirs, token)))
            continue;
        if (!text_equals(a, b))
            return error_set(error, PL_ERR_INVALID,
                             "its vocabulary differs from the model's at token %d; use one with the same tokenizer",
                             token);
    }
    return PL_OK;
}

/* A draft model's errors cost only acceptance, so on a CPU it is held in five bits. With four, the guesses that a small
 * model loses outweigh the time that it saves. One that fits in the processor's cache has nothing to save. */
static bool is_worth_narrowing(const pl_engine_options *options, const backend *device) {
    enum { CACHED_BYTES = 32 << 20 };
    model_source *source;
    if (options->quant || backend_picks(device) ||
        source_open(options->draft_model, &(source_options){.only_tensors = true}, &source, NULL) != PL_OK)
        return false;
    bool is_large = source_info(source)->weight_bytes > CACHED_BYTES;
    source_close(source);
    return is_large;
}

static pl_status open_model(drafter_set *set, const pl_engine_options *options, const model_source *target,
                            const backend *device, pl_error *error) {
    source_options how = {.quant = options->quant, .notices = {options->on_notice, options->user}};
    how.narrows = is_worth_narrowing(options, device);
    pl_status status = source_open(options->draft_model, &how, &set->model_source, error);
    if (status == PL_OK) status = check_vocabulary(target, set->model_source, error);
    if (status != PL_OK) error_prefix(error, "the draft model");
    return status;
}

static pl_status check_options(const pl_engine_options *options, pl_error *error) {
    if (options->draft_depth > PL_DRAFT_MAX_DEPTH)
        return error_set(error, PL_ERR_INVALID, "draft_depth must be at most %d, not %u", PL_DRAFT_MAX_DEPTH,
                         options->draft_depth);
    if (options->fill && strcmp(options->fill, "on") != 0 && strcmp(options->fill, "off") != 0)
        return error_set(error, PL_ERR_INVALID, "fill must be on or off, not %.40s", options->fill);
    if (options->mtp && options->no_mtp)
        return error_set(error, PL_ERR_INVALID, "mtp and no_mtp (--mtp and --no-mtp) cannot both be set");
    if (options->drafter_count > MOST_OWN_DRAFTERS)
        return error_set(error, PL_ERR_INVALID, "drafter_count must be at most %d, not %zu", MOST_OWN_DRAFTERS,
                         options->drafter_count);
    for (size_t i = 0; i < options->drafter_count; i++)
        if (!options->drafters || !options->drafters[i]) return error_set(error, PL_ERR_INVALID, "a drafter is NULL");
    return PL_OK;
}

pl_status drafters_choose(drafter_set *set, const pl_engine_options *options, const model_source *target,
                          backend *device, pl_error *error) {
    TRY(check_options(options, error));
    const char *mode = options->draft ? options->draft : "auto";
    bool is_auto = strcmp(mode, "auto") == 0,
         has_given = options->draft_model || options->dflash || options->mtp || options->drafter_count;
    bool uses_lookup = is_auto || strcmp(mode, "lookup") == 0, uses_given = is_auto || strcmp(mode, "model") == 0;
    if (!uses_lookup && !uses_given && strcmp(mode, "off") != 0)
        return error_set(error, PL_ERR_INVALID, "draft must be auto, off, lookup or model, not %.40s", mode);
    if (has_given && !uses_given)
        notice_send(&(notice_sink){options->on_notice, options->user}, "draft is %s, so the drafter given is not used",
                    mode);

    set->config = (speculation_config){set->list, .depth = options->draft_depth, .phase_timing = options->phase_timing,
                                       .fill = !options->fill || strcmp(options->fill, "on") == 0};
    if (uses_lookup) {
        TRY(lookup_drafter_create(&set->lookup, error));
        TRY(add(set, &set->lookup, error));
    }
    for (size_t i = 0; uses_given && i < options->drafter_count; i++) TRY(add(set, options->drafters[i], error));
    if (!uses_given) return PL_OK;
    TRY(heads_open(&set->heads, options, target, device, error));
    if (!is_auto && !has_given && !heads_count(&set->heads))
        return error_set(error, PL_ERR_INVALID, "drafting with a model needs one: set draft_model (-md)");
    set->tap_count = heads_tap_count(&set->heads);
    for (uint32_t i = 0; i < set->config.drafter_count; i++) set->tap_count += set->list[i].tap_count;
    return options->draft_model && !set->heads.sources[FROM_DRAFT_MODEL]
               ? open_model(set, options, target, device, error)
               : PL_OK;
}

void drafters_count_memory(const drafter_set *set, kv_type kv, pl_engine_info *info, uint64_t *bytes_a_request) {
    heads_count_memory(&set->heads, kv, info);
    if (!set->model_source) return;
    info->weight_bytes += source_info(set->model_source)->weight_bytes;
    info->kv_bytes_per_token += model_kv_bytes_per_token(source_config(set->model_source), kv);
    *bytes_a_request +=
        MODEL_DRAFTER_STATES * model_state_sizes(source_config(set->model_source), kv).block_bytes[GROUP_RECURRENT];
}

/* Slots are device memory in which proposals wait to be verified. Lookup drafts on the host, so alone it needs none. */
static pl_status create_slots(drafter_set *set, backend *device, uint32_t max_running, pl_error *error) {
    uint32_t drafters = set->config.drafter_count + (set->model_source != NULL) + heads_count(&set->heads);
    if (!backend_picks(device) || drafters == (set->lookup.name != NULL)) return PL_OK;
    uint32_t count = speculator_slot_count(drafters, max_running);
    void *memory, *queue;
    TRY(device->create_slots(device, count, &memory, &queue, error));
    set->config.slots = (device_slots){device->name, memory, queue, count};
    return PL_OK;
}

pl_status drafters_load(drafter_set *set, backend *device, const vocab_kernels *vocab,
                        const weight_cache_options *caching, const pl_engine_info *info, model_options how,
                        pl_error *error) {
    TRY(create_slots(set, device, info->max_running, error));
    if (!set->model_source) return PL_OK;
    const model_config *config = source_config(set->model_source);
    const model_info *draft = source_info(set->model_source);
    how.max_logit_rows = MIN(MAX(info->max_running, MODEL_DRAFTER_LOGIT_ROWS), how.max_rows);
    how.page_count += info->max_running; /* drafts run ahead of the target's pages */
    how.max_taps = 0;
    if (model_state_sizes(config, how.kv).block_bytes[GROUP_RECURRENT])
        how.blocks[GROUP_RECURRENT] = MODEL_DRAFTER_STATES * info->max_running;
    weight_cache *cache;
    TRY(weight_cache_open(set->model_source, caching, &cache, error));
    pl_status status =
        model_create(device, config, weight_cache_tensors(cache, set->model_source), &how, &set->model_runner, error);
    weight_cache_close(cache);
    TRY(status);

    char name_space[256];
    snprintf(name_space, sizeof name_space, "runner/%s/%s/%s/%llu/%.128s", device->name, kv_type_name(how.kv),
             draft->weight_type, (unsigned long long)draft->parameters, draft->name);
    model_drafter_options options = {set->model_runner,
                                     vocab,
                                     caching->threads,
                                     name_space,
                                     model_config_learns_positions(config) ? config->trained_context : 0,
                                     set->config.slots};
    source_close(set->model_source);
    set->model_source = NULL;
    TRY(model_drafter_create(&options, &set->model, error));
    return add(set, &set->model, error);
}

pl_status drafters_load_heads(drafter_set *set, runner *target, const vocab_kernels *vocab, pool *threads,
                              const pl_engine_info *info, model_options how, pl_error *error) {
    head_drafter_options options = {.vocab = vocab, .threads = threads, .slots = set->config.slots};
    TRY(heads_load(&set->heads, target, options, info, how, error));
    for (size_t place = 0; place < HEAD_PLACES; place++)
        if (set->heads.drafters[place].name) TRY(add(set, &set->heads.drafters[place], error));
    return PL_OK;
}

void drafters_free(drafter_set *set) {
    heads_free(&set->heads);
    lookup_drafter_destroy(&set->lookup);
    model_drafter_destroy(&set->model);
    if (set->model_runner) set->model_runner->destroy(set->model_runner);
    if (set->model_source) source_close(set->model_source);
}
