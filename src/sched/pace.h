/* How many prompt rows a step may take without stalling the streams in it, learned from the times of earlier steps. */
#pragma once

#include <stdint.h>

/* Start from {0}. */
typedef struct {
    double decode_us;     /* a step with decode rows alone */
    uint32_t decode_rows; /* how many that step had */
    double row_us;        /* a step with prompt rows, divided by all its rows */
} pace;

uint32_t pace_budget(const pace *p, uint32_t decode_rows, uint32_t ubatch_size);

/* The rows of a step with no streams of its own, while another engine waits for the threads. */
uint32_t pace_shared_budget(const pace *p, uint32_t ubatch_size);

void pace_observe(pace *p, uint32_t decode_rows, uint32_t prompt_rows, int64_t elapsed_us);
