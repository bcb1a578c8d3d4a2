#include "runner/pools.h"

#include "runner/state_sizes.h"

/* ---- Copying. In host memory, a page or a block is its part of each pool of its group, one after another ---- */

static void copy_in_group(runner *self, uint32_t group, uint32_t from, uint32_t to) {
    const transformer *m = (const transformer *)self;
    for (const layer_pool *p = m->pools; p < m->pools + m->pool_count; p++)
        if (p->group == group) m->device->copy_page(m->device, p->pool, from, to);
}

static void read_in_group(runner *self, uint32_t group, uint32_t id, char *out) {
    const transformer *m = (const transformer *)self;
    for (const layer_pool *p = m->pools; p < m->pools + m->pool_count; p++) {
        if (p->group != group) continue;
        m->device->read_page(m->device, p->pool, id, out);
        out += state_pool_page_bytes(&p->shape);
    }
}

static void write_in_group(runner *self, uint32_t group, uint32_t id, const char *bytes) {
    const transformer *m = (const transformer *)self;
    for (const layer_pool *p = m->pools; p < m->pools + m->pool_count; p++) {
        if (p->group != group) continue;
        m->device->write_page(m->device, p->pool, id, bytes);
        bytes += state_pool_page_bytes(&p->shape);
    }
}

/* Positions past `tokens` are overwritten before they are read, so the whole page may be copied. */
static void copy_page(runner *self, uint32_t from, uint32_t to, uint32_t tokens) {
    (void)tokens;
    copy_in_group(self, ORDINARY_PAGES, from, to);
}

static void read_page(runner *self, uint32_t page, void *out) {
    read_in_group(self, ORDINARY_PAGES, page, out);
}

static void write_page(runner *self, uint32_t page, const void *bytes) {
    write_in_group(self, ORDINARY_PAGES, page, bytes);
}

static void copy_block(runner *self, state_group group, uint32_t from, uint32_t to) {
    copy_in_group(self, group, from, to);
}

static void read_block(runner *self, state_group group, uint32_t block, void *out) {
    read_in_group(self, group, block, out);
}

static void write_block(runner *self, state_group group, uint32_t block, const void *bytes) {
    write_in_group(self, group, block, bytes);
}

/* ---- Creating ---- */

/* The pool for this state, which is added if it is the first of its group and shape. NULL if there is no room. */
static layer_pool *pool_for(transformer *m, layer_state state, bool windows_apart) {
    uint32_t group = state.keeps == KEEPS_RECURRENT                 ? GROUP_RECURRENT
                     : state.keeps == KEEPS_WINDOW && windows_apart ? GROUP_WINDOWED
                                                                    : ORDINARY_PAGES;
    if (group == GROUP_WINDOWED) state.shape.kv.windowed = true;
    for (layer_pool *p = m->pools; p < m->pools + m->pool_count; p++)
        if (p->group == group && state_pool_holds_same(&p->shape, &state.shape)) return p;
    if (m->pool_count == MAX_POOLS) return NULL;
    m->pools[m->pool_count] = (layer_pool){group, .shape = state.shape};
    return &m->pools[m->pool_count++];
}

static pl_status create_pool(transformer *m, layer_pool *p, const uint32_t *blocks, pl_error *error) {
    size_t bytes = state_pool_page_bytes(&p->shape);
    if (p->group == ORDINARY_PAGES) {
        p->shape.page_count = m->base.page_count;
        m->base.page_bytes += bytes;
    } else {
        p->shape.page_count = m->base.groups[p->group].count = blocks[p->group];
        m->base.groups[p->group].bytes += bytes;
    }
    return m->device->create_state_pool(m->device, &p->shape, &p->pool, error);
}

static pl_status borrow_state(const transformer *m, loaded_layer *borrower, layer_state wanted, kv_type kv,
                              pl_error *error) {
    for (const loaded_layer *l = m->layers; l < borrower; l++) {
        if (l->description->block != wanted.lender_block || l->description->kind != borrower->description->kind)
            continue;
        layer_state kept = layer_state_of(l->description, kv);
        if (kept.window != wanted.window || !state_pool_holds_same(&kept.shape, &wanted.shape)) break;
        borrower->pool = l->pool;
        borrower->index_in_pool = l->index_in_pool;
        return PL_OK;
    }
    return error_set(error, PL_ERR_FORMAT, "layer %u shares the cache of layer %u, which has none of its shape",
                     borrower->description->block, wanted.lender_block);
}

pl_status pools_create(transformer *m, const model_config *config, kv_type kv, const uint32_t blocks[GROUP_COUNT],
                       pl_error *error) {
    m->base.copy_page = copy_page;
    m->base.read_page = read_page;
    m->base.write_page = write_page;
    m->base.copy_block = copy_block;
    m->base.read_block = read_block;
    m->base.write_block = write_block;

    state_sizes sizes = model_state_sizes(config, kv);
    if (sizes.block_bytes[GROUP_RECURRENT] && !blocks[GROUP_RECURRENT])
        return error_set(error, PL_ERR_INVALID, "a %s model needs room for its recurrent state", config->architecture);
    m->base.window = blocks[GROUP_WINDOWED] ? sizes.window : 0;
    loaded_layer *end = m->layers + m->layer_count;
    for (loaded_layer *l = m->layers; l < end; l++) {
        layer_state state = layer_state_of(l->description, kv);
        if (state.keeps == KEEPS_NOTHING) continue;
        layer_pool *p = pool_for(m, state, m->base.window);
        if (!p) return error_set(error, PL_ERR_UNSUPPORTED, "the layers' state has more than %d shapes", MAX_POOLS);
        l->index_in_pool = p->shape.layers++;
    }
    for (layer_pool *p = m->pools; p < m->pools + m->pool_count; p++) TRY(create_pool(m, p, blocks, error));
    for (loaded_layer *l = m->layers; l < end; l++) {
        layer_state state = layer_state_of(l->description, kv);
        if (state.keeps != KEEPS_NOTHING) l->pool = pool_for(m, state, m->base.window)->pool;
        if (state.borrows) TRY(borrow_state(m, l, state, kv, error));
    }
    return PL_OK;
}
