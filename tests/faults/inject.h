/* Makes the Nth operation of one kind fail, on whichever thread, and counts what the process holds. */
#pragma once

#include <stdbool.h>

typedef enum { FAULT_NONE, FAULT_ALLOCATION, FAULT_FILE, FAULT_STEP } fault_kind;

/* Once, before any JSON value is made. */
void inject_install(void);

/* `nth` counts from 1. */
void inject_arm(fault_kind kind, long nth);

/* Nothing is counted while it is paused. */
void inject_pause(bool pause);

/* Counts one operation, and says whether it is the one. */
bool inject_strikes(fault_kind kind);

/* Returns whether the Nth operation was reached. */
bool inject_disarm(void);

typedef struct {
    long blocks, mappings, descriptors;
} holdings;

holdings inject_holdings(void);
