/* A plain search for stop strings. The text is short, since only what may begin one is held back. */
#include "engine/stops.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

stop_verdict stops_scan(const pl_string *stops, uint32_t count, const char *text, size_t length) {
    size_t hold_from = length;
    for (size_t at = 0; at < length; at++) {
        for (uint32_t i = 0; i < count; i++) {
            if (text[at] != stops[i].data[0]) continue;
            if (memcmp(text + at, stops[i].data, MIN(stops[i].length, length - at)) != 0) continue;
            if (stops[i].length <= length - at) return (stop_verdict){at, (int32_t)i};
            hold_from = MIN(hold_from, at);
        }
    }
    return (stop_verdict){hold_from, -1};
}

int32_t stops_find(const pl_string *stops, uint32_t count, pl_string text) {
    for (uint32_t i = 0; i < count; i++)
        if (text_equals(stops[i], text)) return (int32_t)i;
    return -1;
}
