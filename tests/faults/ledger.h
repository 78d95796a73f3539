/* What Brim holds of the host: memory, mappings and descriptors. */
#ifndef BRIM_TESTS_FAULTS_LEDGER_H
#define BRIM_TESTS_FAULTS_LEDGER_H

#include <stddef.h>
#include <stdint.h>

/* Nothing is noted before this. */
void ledger_open(void);

/* Both pass over NULL. `source` names the call that gave the block. */
void ledger_add(const void *block, size_t bytes, const char *source);
void ledger_remove(const void *block);

/* For a block that a thread frees when it ends. */
void ledger_keep(const void *block);

void ledger_map(int64_t bytes);

/* Fails the test if anything is left but memory that a global variable leads to. */
void ledger_check(void);

#endif
