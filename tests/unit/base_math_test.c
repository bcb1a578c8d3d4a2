/* base/half against the definition of the format, and base/exact_math against libm. */
#include "support/test.h"

#include <float.h>
#include <math.h>

#include "base/exact_math.h"
#include "base/half.h"

enum { SAMPLES = 100000, HALF_INFINITY = 0x7C00, HALF_SIGN = 0x8000 };

/* IEEE 754's formula. For HALF_INFINITY it gives 2^16, which is where rounding places that value. */
static float half_magnitude(unsigned half) {
    int exponent = (int)(half >> 10 & 31), fraction = (int)(half & 1023);
    return exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
}

static void every_half_converts_exactly(void **state) {
    (void)state;
    for (unsigned half = 0; half <= UINT16_MAX; half++) {
        unsigned magnitude = half & ~HALF_SIGN;
        float value = half_to_float((uint16_t)half);
        if (magnitude > HALF_INFINITY) {
            assert_true(isnan(value));
            assert_true(isnan(half_to_float(half_from_float(value))));
            continue;
        }
        float wanted = magnitude == HALF_INFINITY ? INFINITY : half_magnitude(half);
        assert_int_equal(float_bits(value), float_bits(half & HALF_SIGN ? -wanted : wanted));
        assert_int_equal(half_from_float(value), half);
    }
}

static void every_tie_rounds_to_even(void **state) {
    (void)state;
    for (unsigned low = 0; low < HALF_INFINITY; low++) {
        float tie = (half_magnitude(low) + half_magnitude(low + 1)) / 2;
        assert_int_equal(half_from_float(nextafterf(tie, 0)), low);
        assert_int_equal(half_from_float(tie), low + (low & 1));
        assert_int_equal(half_from_float(-tie), HALF_SIGN | (low + (low & 1)));
        assert_int_equal(half_from_float(nextafterf(tie, INFINITY)), low + 1);
    }
    assert_int_equal(half_from_float(FLT_MAX), HALF_INFINITY);
    assert_int_equal(half_from_float(FLT_TRUE_MIN), 0);
    assert_true(isnan(half_to_float(half_from_float(float_from_bits(0x7F800001)))));
}

static double uniform(uint64_t *seed, double low, double high) {
    return low + (high - low) * (double)(test_random(seed) >> 11) * 0x1p-53;
}

static void check_near(const char *name, double x, double got, double wanted, double tolerance) {
    if (!(fabs(got - wanted) <= tolerance)) fail_msg("%s(%a) is %a, not %a", name, x, got, wanted);
}

static void exp_and_log_match_libm(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < SAMPLES; i++) {
        double x = i % 2 ? uniform(&seed, -700, 700) : uniform(&seed, -1, 1), y = exp(x);
        check_near("exp", x, exact_exp(x), y, 4 * DBL_EPSILON * y);
        check_near("log", y, exact_log(y), log(y), 4 * DBL_EPSILON * fabs(x));
    }
    assert_true(exact_exp(0) == 1 && exact_exp(-INFINITY) == 0 && exact_exp(-800) == 0 && exact_exp(800) == INFINITY);
    assert_true(exact_log(1) == 0 && exact_log(0) == -INFINITY && exact_log(INFINITY) == INFINITY);
    assert_true(isnan(exact_exp(NAN)) && isnan(exact_log(NAN)) && isnan(exact_log(-1)));
    check_near("log", DBL_TRUE_MIN, exact_log(DBL_TRUE_MIN), log(DBL_TRUE_MIN), 1e-12);
}

/* Over the bases, exponents and angles of rotary tables. */
static void pow_and_sincos_match_libm(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int i = 0; i < SAMPLES; i++) {
        double base = exp(uniform(&seed, 0, 20)), exponent = uniform(&seed, -1, 1), power = pow(base, exponent);
        check_near("pow", base, exact_pow(base, exponent), power, 64 * DBL_EPSILON * power);
        double angle = ldexp(uniform(&seed, -1, 1), i % 27), sine, cosine;
        exact_sincos(angle, &sine, &cosine);
        check_near("sin", angle, sine, sin(angle), 4 * DBL_EPSILON);
        check_near("cos", angle, cosine, cos(angle), 4 * DBL_EPSILON);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_converts_exactly),
        cmocka_unit_test(every_tie_rounds_to_even),
        cmocka_unit_test(exp_and_log_match_libm),
        cmocka_unit_test(pow_and_sincos_match_libm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
