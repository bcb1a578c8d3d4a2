/* Sizes the chunks of prompts. A step that reads a long prompt delays the next token of every sequence that is
 * decoding, so a step takes only as many prompt rows as keep that delay short. The cost of a row is learned from the
 * times of earlier steps. */
#pragma once

#include <stdint.h>

/* Start from {0}. */
typedef struct {
    double decode_us;     /* the time of a step that had only decode rows */
    uint32_t decode_rows; /* how many that step had */
    double row_us;        /* the time of a step that had prompt rows, divided by all its rows */
} pace;

/* How many prompt rows a step may take beside `decode_rows`. */
uint32_t pace_budget(const pace *p, uint32_t decode_rows, uint32_t ubatch_size);

/* The same for a step without decode rows, while another engine waits for the threads. */
uint32_t pace_shared_budget(const pace *p, uint32_t ubatch_size);

/* Learns from a step that has run. */
void pace_observe(pace *p, uint32_t decode_rows, uint32_t prompt_rows, int64_t elapsed_us);
