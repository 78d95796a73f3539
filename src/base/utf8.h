/* The characters of equations and programs. */
#ifndef BRIM_BASE_UTF8_H
#define BRIM_BASE_UTF8_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool utf8_is_continuation(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The bytes of the character that `bytes` starts with, or 0 if it is not UTF-8. The C library
 * decodes only the encoding of the program's locale. */
static inline int utf8_decode(const char *bytes, int32_t *code) {
    static const int32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    int lead = (unsigned char)bytes[0];
    *code = lead;
    if (lead < 0x80)
        return 1;
    if (lead < 0xc0 || lead >= 0xf8)
        return 0;
    int size = 2 + (lead >= 0xe0) + (lead >= 0xf0);
    *code = lead & (0x7f >> size);
    for (int i = 1; i < size; i++) {
        if (!utf8_is_continuation(bytes[i]))
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= least_code[size] && *code <= 0x10ffff && !surrogate ? size : 0;
}

/* The bytes of as many whole characters as fit in `most`. */
static inline int utf8_prefix_length(const char *bytes, int most) {
    int length = (int)strnlen(bytes, (size_t)most);
    while (length > 0 && utf8_is_continuation(bytes[length]))
        length--;
    return length;
}

#endif
