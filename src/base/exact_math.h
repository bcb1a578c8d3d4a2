/* Elementary functions built from IEEE operations alone, so that results do not depend on the C library.
 * They are accurate to a few units in the last place of a double. */
#pragma once

#include <math.h> /* only frexp, ldexp and rint, which do not round differently anywhere */

#include "base/portable.h"

#define EXACT_PI 3.14159265358979323846

/* Constants in two parts; the first has few enough bits that an integer multiple of it is exact. */
#define LN2_HIGH 0x1.62e42fee00000p-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define HALF_PI_HIGH 0x1.921fb50000000p+0
#define HALF_PI_LOW 0x1.110b4611a6263p-26

PORTABLE double exact_exp(double x) {
    if (!(x < 709.78)) return x * INFINITY;
    if (x < -745.2) return 0;
    double twos = rint(x * 1.4426950408889634);
    double r = x - twos * LN2_HIGH - twos * LN2_LOW;
    double sum = 1;
    UNROLL_FULLY
    for (int n = 13; n > 0; n--) sum = 1 + sum * (r * (1.0 / n));
    return ldexp(sum, (int)twos);
}

PORTABLE double exact_log(double x) {
    if (x == 0) return -INFINITY;
    if (!(x > 0)) return NAN;
    if (isinf(x)) return x;
    int twos;
    double mantissa = frexp(x, &twos);
    if (mantissa < 0.7071067811865476) {
        mantissa *= 2;
        twos--;
    }
    double s = (mantissa - 1) / (mantissa + 1), sum = 0; /* log(m) = 2 atanh(s) */
    UNROLL_FULLY
    for (int n = 21; n > 0; n -= 2) sum = 1.0 / n + sum * (s * s);
    return twos * LN2_HIGH + (2 * s * sum + twos * LN2_LOW);
}

/* For base > 0. */
PORTABLE double exact_pow(double base, double exponent) {
    return exact_exp(exponent * exact_log(base));
}

/* For |angle| < 2^26. */
PORTABLE void exact_sincos(double angle, double *sine, double *cosine) {
    double quarters = rint(angle * (2 / EXACT_PI));
    double r = angle - quarters * HALF_PI_HIGH - quarters * HALF_PI_LOW;
    double s = 1, c = 1;
    UNROLL_FULLY
    for (int n = 16; n > 0; n -= 2) {
        s = 1 - s * (r * r * (1.0 / (n * (n + 1))));
        c = 1 - c * (r * r * (1.0 / (n * (n - 1))));
    }
    s *= r;
    long quarter = (long)quarters;
    *sine = (quarter & 1 ? c : s) * (quarter & 2 ? -1 : 1);
    *cosine = (quarter & 1 ? s : c) * ((quarter + 1) & 2 ? -1 : 1);
}
