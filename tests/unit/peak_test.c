/* Every instruction set that this CPU has must have a loop for its ceiling, and the loop must run. */
#include "support/test.h"

#include "kernels/peak.h"

static void each_vector_set_has_a_loop(void **state) {
    (void)state;
    assert_null(peak_loop_of(kernels_available(0)));
    for (size_t i = 1; kernels_available(i); i++) {
        peak_loop loop = peak_loop_of(kernels_available(i));
        assert_non_null(loop);
        assert_true(loop(1) > 0 && loop(3) == 3 * loop(1));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_vector_set_has_a_loop)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
