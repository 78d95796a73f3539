/* The blocks that pools have cut from the driver's memory. Work runs long after it is queued, and
 * is held to the blocks of that moment, so the map of them has versions that never change. */
#ifndef BRIM_SIM_DRIVER_MEMORY_BLOCKS_H
#define BRIM_SIM_DRIVER_MEMORY_BLOCKS_H

#include "device/api/tables.h"
#include "driver/call.h"

typedef struct block_map block_map;

extern const block_checker blocks_checker;

/* A reference to the present version. NULL is the empty one. */
block_map *blocks_now(void);
void blocks_release(block_map *version);

/* Until blocks_end_work(), the two below look at the versions in which the work was queued and
 * captured, and not at the present one. */
void blocks_begin_work(const block_map *queued, const block_map *captured);
void blocks_end_work(void);

/* The live block that holds all of the bytes, or NULL. */
const span *blocks_find(uintptr_t address, size_t bytes);
void blocks_describe(uintptr_t address, char *text, size_t capacity);

/* For addresses that go back to the system. */
void blocks_forget(span addresses);

#endif
