/* Finds stop strings in text that arrives a piece at a time. */
#pragma once

#include "base/error.h"

typedef struct {
    size_t length; /* of the text that can be sent: up to a stop string, or up to what may yet become one */
    int32_t index; /* of the stop string that was found, or -1 */
} stop_verdict;

/* `text` is what earlier calls held back, then the new piece. Of several matches, the one that starts first counts. */
stop_verdict stops_scan(const pl_string *stops, uint32_t count, const char *text, size_t length);

/* The index of the stop string that is exactly `text`, or -1. */
int32_t stops_find(const pl_string *stops, uint32_t count, pl_string text);
