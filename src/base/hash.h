/* A quick hash of bytes, for tables and for telling a damaged file. It resists no attacker. */
#ifndef BRIM_BASE_HASH_H
#define BRIM_BASE_HASH_H

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 29;
}

/* Carries on from `hash`. */
static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
    const char *next = data;
    uint64_t word;
    for (size_t words = size / sizeof word; words > 0; words--, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = hash_word(hash, word);
    }
    word = 0;
    memcpy(&word, next, size % sizeof word);
    return hash_word(hash_word(hash, word), size);
}

#endif
