/* Elementary functions built from IEEE operations alone, so that results do not depend on the C library.
 * They are accurate to a few units in the last place of a double. */
#pragma once

#define EXACT_PI 3.14159265358979323846

double exact_exp(double x);
double exact_log(double x);

/* For base > 0. */
double exact_pow(double base, double exponent);

/* For |angle| < 2^26. */
void exact_sincos(double angle, double *sine, double *cosine);
