/* Sequence state: which layers share a pool, how large its pages and blocks are, and how they are copied. */
#include "base/mem.h"
#include "model/transformer.h"

enum { ORDINARY_PAGES = GROUP_COUNT, POOLS };

static uint32_t pool_of(const model_config *config, uint32_t layer, bool windows_apart) {
    if (config->recurrent[layer]) return GROUP_RECURRENT;
    return windows_apart && config->window[layer] ? GROUP_WINDOWED : ORDINARY_PAGES;
}

static uint32_t layers_in_pool(const model_config *config, uint32_t pool, bool windows_apart) {
    uint32_t count = 0;
    for (uint32_t layer = 0; layer < config->layers; layer++) count += pool_of(config, layer, windows_apart) == pool;
    return count;
}

static state_pool_shape shape_of_pages(const model_config *config, kv_type kv, uint32_t pool, bool windows_apart) {
    return (state_pool_shape){STATE_KV, layers_in_pool(config, pool, windows_apart),
                              .kv = {kv, config->heads, config->kv_heads, config->head_dim, pool == GROUP_WINDOWED}};
}

static state_pool_shape shape_of_states(const model_config *config) {
    return (state_pool_shape){STATE_DELTA_NET, layers_in_pool(config, GROUP_RECURRENT, false), .delta = config->delta};
}

static state_sizes measure_state(const model_config *config, kv_type kv, bool windows_apart) {
    state_pool_shape ordinary = shape_of_pages(config, kv, ORDINARY_PAGES, windows_apart);
    state_pool_shape windowed = shape_of_pages(config, kv, GROUP_WINDOWED, windows_apart);
    state_pool_shape states = shape_of_states(config);
    state_sizes sizes = {
        .page_bytes = state_pool_page_bytes(&ordinary),
        .block_bytes[GROUP_WINDOWED] = state_pool_page_bytes(&windowed),
        .block_bytes[GROUP_RECURRENT] = state_pool_page_bytes(&states),
    };
    for (uint32_t layer = 0; windows_apart && layer < config->layers; layer++)
        sizes.window = MAX(sizes.window, config->window[layer]);
    return sizes;
}

uint64_t model_kv_bytes_per_token(const model_config *config, kv_type kv) {
    return measure_state(config, kv, false).page_bytes / PAGE_TOKENS;
}

state_sizes model_state_sizes(const model_config *config, kv_type kv) {
    return measure_state(config, kv, layers_in_pool(config, ORDINARY_PAGES, true) > 0);
}

/* Positions past `tokens` are overwritten before they are read, so the whole page may be copied. */
static void copy_page(runner *self, uint32_t from, uint32_t to, uint32_t tokens) {
    (void)tokens;
    transformer *m = (transformer *)self;
    m->device->copy_page(m->device, m->kv, from, to);
}

static void read_page(runner *self, uint32_t page, void *out) {
    transformer *m = (transformer *)self;
    m->device->read_page(m->device, m->kv, page, out);
}

static void write_page(runner *self, uint32_t page, const void *bytes) {
    transformer *m = (transformer *)self;
    m->device->write_page(m->device, m->kv, page, bytes);
}

static void copy_block(runner *self, state_group group, uint32_t from, uint32_t to) {
    transformer *m = (transformer *)self;
    m->device->copy_page(m->device, m->groups[group], from, to);
}

static void read_block(runner *self, state_group group, uint32_t block, void *out) {
    transformer *m = (transformer *)self;
    m->device->read_page(m->device, m->groups[group], block, out);
}

static void write_block(runner *self, state_group group, uint32_t block, const void *bytes) {
    transformer *m = (transformer *)self;
    m->device->write_page(m->device, m->groups[group], block, bytes);
}

pl_status transformer_create_pools(transformer *m, const model_options *options, pl_error *error) {
    m->base.copy_page = copy_page;
    m->base.read_page = read_page;
    m->base.write_page = write_page;
    m->base.copy_block = copy_block;
    m->base.read_block = read_block;
    m->base.write_block = write_block;

    const model_config *config = &m->config;
    backend *device = m->device;
    bool windows_apart = options->blocks[GROUP_WINDOWED] && model_state_sizes(config, options->kv).window;
    state_sizes sizes = measure_state(config, options->kv, windows_apart);
    m->base.page_bytes = sizes.page_bytes;
    m->base.window = sizes.window;
    for (state_group group = 0; group < GROUP_COUNT; group++)
        if (sizes.block_bytes[group])
            m->base.groups[group] = (block_pool){options->blocks[group], sizes.block_bytes[group]};

    state_pool_shape pages = shape_of_pages(config, options->kv, ORDINARY_PAGES, windows_apart);
    pages.page_count = options->page_count;
    TRY(device->create_state_pool(device, &pages, &m->kv, error));
    pages = shape_of_pages(config, options->kv, GROUP_WINDOWED, windows_apart);
    pages.page_count = options->blocks[GROUP_WINDOWED];
    if (pages.layers) TRY(device->create_state_pool(device, &pages, &m->groups[GROUP_WINDOWED], error));
    state_pool_shape states = shape_of_states(config);
    states.page_count = options->blocks[GROUP_RECURRENT];
    if (states.layers && !states.page_count)
        return error_set(error, PL_ERR_INVALID, "a %s model needs room for its recurrent state", config->architecture);
    if (states.layers) TRY(device->create_state_pool(device, &states, &m->groups[GROUP_RECURRENT], error));

    uint32_t used[POOLS] = {0};
    for (uint32_t layer = 0; layer < config->layers; layer++) {
        uint32_t pool = pool_of(config, layer, windows_apart);
        m->layers[layer].pool = pool == ORDINARY_PAGES ? m->kv : m->groups[pool];
        m->layers[layer].index_in_pool = used[pool]++;
    }
    return PL_OK;
}
