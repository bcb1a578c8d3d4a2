#include "cuda/compare.h"

#include <math.h>
#include <stdio.h>

#include "base/half.h"
#include "base/mem.h"
#include "support/test.h"

enum { MOST_REPORTS = 40, SHOWN_VALUES = 4, MAP_WIDTH = 80 };

static char subject[256], nearest_subject[sizeof subject];
static unsigned failures;
static float nearest; /* share of a tolerance */

void about(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject, sizeof subject, format, arguments);
    va_end(arguments);
}

bool expect(bool holds, const char *format, ...) {
    if (holds || ++failures > MOST_REPORTS) return holds;
    char message[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    print_message("MISMATCH %s: %s\n", subject, message);
    return false;
}

/* Where along the rows or the columns the wrong values lie: a character for each `step` of them. */
typedef struct {
    size_t step;
    char marks[MAP_WIDTH + 1];
} fault_map;

static fault_map clean_map(size_t count) {
    fault_map map = {ceil_div(count, MAP_WIDTH), ""};
    memset(map.marks, '.', ceil_div(count, map.step));
    return map;
}

static float root_mean_square(const float *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += isfinite(values[i]) ? (double)values[i] * values[i] : 0;
    return (float)sqrt(sum / (double)count);
}

bool expect_rows(const char *what, const float *got, const float *wanted, size_t rows, size_t cols, float tolerance) {
    fault_map by_row = clean_map(rows), by_col = clean_map(cols);
    size_t wrong = 0, not_finite = 0, used = 0;
    float worst = 0;
    char first[SHOWN_VALUES * 96] = "";
    for (size_t row = 0; row < rows; row++, got += cols, wanted += cols) {
        float typical = root_mean_square(wanted, cols);
        for (size_t col = 0; col < cols; col++) {
            if (isfinite(got[col]) && float_bits(got[col]) == float_bits(wanted[col])) continue;
            float error = fabsf(got[col] - wanted[col]) / (typical + fabsf(wanted[col]));
            worst = fmaxf(worst, error);
            if (tolerance > 0 && error <= tolerance) continue;
            not_finite += !isfinite(got[col]);
            by_row.marks[row / by_row.step] = by_col.marks[col / by_col.step] = 'X';
            if (wrong++ < SHOWN_VALUES)
                used += (size_t)snprintf(first + used, sizeof first - used, " [%zu][%zu] %.8g for %.8g;", row, col,
                                         got[col], wanted[col]);
        }
    }
    if (!wrong && tolerance > 0 && worst / tolerance > nearest) {
        nearest = worst / tolerance;
        memcpy(nearest_subject, subject, sizeof subject);
    }
    return expect(!wrong,
                  "%s: %zu of %zu x %zu wrong, %zu not finite, worst %.3g, tolerance %g\n   %s\n    rows by %zu: %s\n"
                  "    cols by %zu: %s",
                  what, wrong, rows, cols, not_finite, worst, tolerance, first, by_row.step, by_row.marks, by_col.step,
                  by_col.marks);
}

void assert_expectations(void) {
    unsigned count = failures;
    if (nearest > 0) print_message("nearest miss: %.0f%% of the tolerance, in %s\n", 100 * nearest, nearest_subject);
    failures = 0, nearest = 0;
    if (count) fail_msg("%u mismatches", count);
}
