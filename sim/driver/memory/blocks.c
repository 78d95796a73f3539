/* The map is a treap by address, whose versions share nodes. A freed block stays in it, for the
 * message, until its addresses are used again. */
#include "driver/memory/blocks.h"

#include "driver/device.h"
#include "driver/memory/memory.h"

#include <stdio.h>
#include <stdlib.h>

/* A page, so that no two blocks compete for one of a kernel's windows. */
enum { GAP = 4096 };

struct block_map {
    span addresses;
    bool live;
    int references;
    block_map *below, *above;
};

static block_map *present;
static const block_map *of_work[2];
static bool in_work;

static block_map *retain(block_map *node) {
    if (node)
        node->references++;
    return node;
}

block_map *blocks_now(void) {
    return retain(present);
}

void blocks_release(block_map *version) {
    if (!version || --version->references > 0)
        return;
    blocks_release(version->below);
    blocks_release(version->above);
    free(version);
}

/* With part of the map lost, good accesses would be blamed. */
static block_map *new_node(block_map value) {
    block_map *node = malloc(sizeof *node);
    for (int i = 0; !node && i < MAX_DEVICES; i++)
        device_fault(&sim.devices[i], CUDA_ERROR_LAUNCH_FAILED,
                     "the host has no memory to note a pool's block");
    if (node)
        *node =
            (block_map){value.addresses, value.live, 1, retain(value.below), retain(value.above)};
    return node;
}

/* Trades a reference for one to a node that no other version has. */
static block_map *unshare_node(block_map *node) {
    if (!node || node->references == 1)
        return node;
    node->references--;
    return new_node(*node);
}

static uint64_t priority(const block_map *node) {
    return random_next(&(uint64_t){node->addresses.start});
}

/* These two take over the references that they are given. */
static void split(block_map *node, uintptr_t address, block_map **before, block_map **rest) {
    node = unshare_node(node);
    if (!node) {
        *before = *rest = NULL;
    } else if (node->addresses.start < address) {
        *before = node;
        split(node->above, address, &node->above, rest);
    } else {
        *rest = node;
        split(node->below, address, before, &node->below);
    }
}

static block_map *join(block_map *first, block_map *second) {
    if (!first || !second)
        return first ? first : second;
    if (priority(first) > priority(second)) {
        if (!(first = unshare_node(first)))
            return second;
        first->above = join(first->above, second);
        return first;
    }
    if (!(second = unshare_node(second)))
        return first;
    second->below = join(first, second->below);
    return second;
}

/* The last block that starts at or before the address, and the first after it. */
typedef struct neighbours {
    const block_map *before, *after;
} neighbours;

static neighbours find_neighbours(const block_map *node, uintptr_t address) {
    neighbours found = {0};
    while (node) {
        bool before = node->addresses.start <= address;
        *(before ? &found.before : &found.after) = node;
        node = before ? node->above : node->below;
    }
    return found;
}

/* Puts `added`, which may be NULL, in the place of all that overlaps the addresses. */
static void replace(span addresses, block_map *added) {
    const block_map *first = find_neighbours(present, addresses.start).before;
    if (first && first->addresses.end > addresses.start)
        addresses.start = first->addresses.start;
    block_map *before, *inside, *after;
    split(present, addresses.start, &before, &after);
    split(after, addresses.end, &inside, &after);
    blocks_release(inside);
    present = join(join(before, added), after);
}

void blocks_forget(span addresses) {
    replace(addresses, NULL);
}

static size_t wanted_gap(void) {
    if (!sim_lock())
        return 0;
    size_t gap = sim.counts_bytes ? 0 : GAP;
    sim_unlock();
    return gap;
}

static void note_allocated(uintptr_t address, size_t bytes, size_t padded_bytes) {
    if (!sim_lock())
        return;
    replace((span){address, address + padded_bytes},
            new_node((block_map){.addresses = {address, address + bytes}, .live = true}));
    /* A region that starts where the block ends is the next page of the same pool. */
    for (region *part = region_at(address); part && part->addresses.start <= address + padded_bytes;
         part = region_at(part->addresses.end))
        part->pooled = true;
    sim_unlock();
}

static void note_freed(uintptr_t address, size_t bytes) {
    if (!sim_lock())
        return;
    replace((span){address, address + 1},
            new_node((block_map){.addresses = {address, address + bytes}}));
    sim_unlock();
}

const block_checker blocks_checker = {wanted_gap, note_allocated, note_freed};

void blocks_begin_work(const block_map *queued, const block_map *captured) {
    of_work[0] = queued;
    of_work[1] = captured;
    in_work = true;
}

void blocks_end_work(void) {
    in_work = false;
}

static const span *find_in(const block_map *version, uintptr_t address, size_t bytes) {
    const block_map *found = find_neighbours(version, address).before;
    bool holds = found && found->live && address < found->addresses.end &&
                 bytes <= found->addresses.end - address;
    return holds ? &found->addresses : NULL;
}

const span *blocks_find(uintptr_t address, size_t bytes) {
    if (!in_work)
        return find_in(present, address, bytes);
    const span *found = find_in(of_work[0], address, bytes);
    return found ? found : find_in(of_work[1], address, bytes);
}

void blocks_describe(uintptr_t address, char *text, size_t capacity) {
    neighbours near = find_neighbours(!in_work ? present : of_work[of_work[1] != NULL], address);
    const block_map *nearest = near.before;
    const char *relation = "past the end of";
    size_t distance = nearest ? address - nearest->addresses.end : SIZE_MAX;
    if (nearest && address < nearest->addresses.end) {
        distance = address - nearest->addresses.start;
        relation = nearest->live ? "into, and running off the end of," : "into";
    } else if (near.after && near.after->addresses.start - address < distance) {
        nearest = near.after;
        distance = nearest->addresses.start - address;
        relation = "before";
    }
    if (nearest && (distance < NEAR_BYTES || address - distance == nearest->addresses.start))
        snprintf(text, capacity, "%zu bytes %s a pool's %sblock of %zu bytes", distance, relation,
                 nearest->live ? "" : "freed ",
                 (size_t)(nearest->addresses.end - nearest->addresses.start));
    else
        snprintf(text, capacity, "in a pool's memory, but in none of its live blocks");
}
