/* Measures the two limits of inference on this machine: how fast some threads can read memory, and how fast they can
 * multiply and add 8-bit integers. */
#pragma once

#include "base/error.h"

/* The fastest way to read that was found. */
typedef struct {
    double bytes_per_second;
    uint32_t streams, prefetch_bytes;
} read_rate;

typedef struct {
    uint32_t threads; /* 0 while nothing has been measured */
    const char *isa;
    read_rate reading;
    double multiply_adds_per_second; /* 0 if the instruction set has no such instruction */
} ceilings;

/* Takes a second or two, on threads that are placed as an engine's are. Start from {0}: each call raises the figures to
 * the best seen, since other work on the machine can only lower them. */
pl_status ceilings_measure(ceilings *best, uint32_t threads, const char *isa, pl_error *error);
