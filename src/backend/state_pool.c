/* The names of the KV cache's types, and the sizes of pages. */
#include "backend/state_pool.h"

#include <string.h>

#include "base/mem.h"
#include "kernels/integer_kv.h"

static const char *const names[] = {[KV_F16] = "f16", [KV_Q8_0] = "q8_0", [KV_K12V8] = "k12v8"};

pl_status kv_type_parse(const char *name, kv_type *out, pl_error *error) {
    if (!name) return PL_OK;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *out = (kv_type)i;
        if (strcmp(name, names[i]) == 0) return PL_OK;
    }
    return error_set(error, PL_ERR_INVALID, "unknown KV type '%s': use k12v8, f16 or q8_0", name);
}

const char *kv_type_name(kv_type type) {
    return names[type];
}

/* What a page keeps for one head: a key and a value, or a latent and a rotary key. Each is padded to runs of 32 values.
 * A run takes 32 halves in f16, and 32 bytes and a scale in q8_0. */
static uint64_t head_bytes(kv_type type, uint32_t dim, uint32_t rope_dim) {
    integer_kv_shape padded = {(uint32_t)round_up(dim, 32), (uint32_t)round_up(rope_dim, 32)};
    if (type == KV_K12V8) return integer_tile_bytes(padded);
    uint64_t runs = (padded.dim + (rope_dim ? padded.rope_dim : padded.dim)) / 32;
    return runs * (type == KV_F16 ? 64 : 34) * PAGE_TOKENS;
}

static uint64_t recurrent_values(const state_pool_shape *shape) {
    const mamba_config *mamba = &shape->mamba;
    if (shape->kind == STATE_SHORT_CONV) return conv_state_values(shape->conv);
    if (shape->kind == STATE_MAMBA)
        return conv_state_values(mamba_conv(mamba)) + mamba->heads * mamba_head_values(mamba);
    return shape->delta.value_heads * delta_head_values(&shape->delta);
}

uint64_t state_pool_page_bytes(const state_pool_shape *shape) {
    if (shape->kind == STATE_KV)
        return head_bytes(shape->kv.type, shape->kv.head_dim, 0) * shape->kv.kv_heads * shape->layers;
    if (shape->kind == STATE_INDEX) return shape->layers * index_page_values(&shape->index) * sizeof(uint16_t);
    if (shape->kind == STATE_LATENT)
        return shape->layers * head_bytes(shape->latent.type, shape->latent.dim, shape->latent.rope_dim);
    return shape->layers * recurrent_values(shape) * sizeof(float);
}

bool state_pool_holds_same(const state_pool_shape *a, const state_pool_shape *b) {
    if (a->kind != b->kind) return false;
    if (a->kind == STATE_INDEX) return memcmp(&a->index, &b->index, sizeof a->index) == 0;
    if (a->kind == STATE_LATENT) return memcmp(&a->latent, &b->latent, sizeof a->latent) == 0;
    if (a->kind == STATE_DELTA_NET) return memcmp(&a->delta, &b->delta, sizeof a->delta) == 0;
    if (a->kind == STATE_SHORT_CONV) return memcmp(&a->conv, &b->conv, sizeof a->conv) == 0;
    if (a->kind == STATE_MAMBA) return memcmp(&a->mamba, &b->mamba, sizeof a->mamba) == 0;
    return a->kv.type == b->kv.type && a->kv.heads == b->kv.heads && a->kv.kv_heads == b->kv.kv_heads &&
           a->kv.head_dim == b->kv.head_dim && a->kv.windowed == b->kv.windowed;
}
