/* Checks that describe a mismatch and go on, so that one run on a GPU shows all that is wrong. */
#pragma once

#include "base/error.h"

/* Names what the next checks are about. */
void about(const char *format, ...) PRINTF_LIKE(1);

bool expect(bool holds, const char *format, ...) PRINTF_LIKE(2);

/* Each value may be off by `tolerance` times the sum of its own size and its row's root mean square. A tolerance of 0
 * asks for the same bits. */
bool expect_rows(const char *what, const float *got, const float *wanted, size_t rows, size_t cols, float tolerance);

/* Fails the test if any check since the last call did, and prints how near the others came. */
void assert_expectations(void);
