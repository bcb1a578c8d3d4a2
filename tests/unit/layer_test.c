/* A layer's description must not depend on the config that it was copied from. */
#include "support/test.h"

#include "base/mem.h"
#include "layers/attention.h"
#include "layers/indexer.h"
#include "layers/latent_attention.h"

#define ASSERT_KEEPS_ITS_ROPE(type, its_kind)                                                                          \
    do {                                                                                                               \
        rope_table table = {.dim = 64};                                                                                \
        type original = {.base.kind = &(its_kind), .rope = &table};                                                    \
        layer *copy = layer_copy_detached(&original.base);                                                             \
        table.dim = 0;                                                                                                 \
        assert_int_equal(((const type *)copy)->rope->dim, 64);                                                         \
        mem_free(copy);                                                                                                \
    } while (0)

static void a_detached_copy_has_its_own_rope_table(void **state) {
    (void)state;
    ASSERT_KEEPS_ITS_ROPE(attention_layer, attention_kind);
    ASSERT_KEEPS_ITS_ROPE(latent_attention_layer, latent_attention_kind);
    ASSERT_KEEPS_ITS_ROPE(indexer_layer, indexer_kind);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_detached_copy_has_its_own_rope_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
