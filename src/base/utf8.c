#include "base/utf8.h"

int utf8_decode(const char *text, size_t length, uint32_t *code) {
    const uint8_t *bytes = (const uint8_t *)text;
    uint8_t lead = bytes[0];
    *code = lead;
    if (lead < 0x80) return 1;
    if (lead < 0xC2 || lead > 0xF4) return -1;

    int width = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    uint32_t value = lead & (0x7Fu >> width);
    for (int i = 1; i < width; i++) {
        if ((size_t)i == length) return 0;
        if (bytes[i] < low || bytes[i] > high) return -i;
        value = value << 6 | (bytes[i] & 0x3Fu);
        low = 0x80;
        high = 0xBF;
    }
    *code = value;
    return width;
}

size_t utf8_valid_prefix(const char *text, size_t length) {
    size_t at = 0;
    while (at < length) {
        uint32_t code;
        int width = utf8_decode(text + at, length - at, &code);
        if (width <= 0) break;
        at += (size_t)width;
    }
    return at;
}
