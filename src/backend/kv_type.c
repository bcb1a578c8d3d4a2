#include <string.h>

#include "backend/backend.h"
#include "base/mem.h"

static const char *const names[] = {[KV_F16] = "f16", [KV_Q8_0] = "q8_0"};

pl_status kv_type_parse(const char *name, kv_type *out, pl_error *error) {
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *out = (kv_type)i;
        if (!name || strcmp(name, names[i]) == 0) return PL_OK;
    }
    return error_set(error, PL_ERR_INVALID, "unknown KV type '%s': use f16 or q8_0", name);
}

const char *kv_type_name(kv_type type) {
    return names[type];
}

uint64_t kv_shape_bytes_per_token(const kv_shape *shape) {
    uint64_t runs = (uint64_t)2 * shape->layers * shape->kv_heads * ceil_div(shape->head_dim, 32);
    return runs * (shape->type == KV_F16 ? 64 : 34);
}
