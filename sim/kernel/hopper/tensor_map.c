/* Only the maps that Brim makes are simulated: three modes, with a flat box of swizzled rows. */
#include "kernel/hopper/tensor_map.h"

#include "base/integer.h"
#include "half.h"
#include "kernel/block.h"

enum { RANK = 3, MAP_MARK = 0x70a9, MAP_ALIGNMENT = 64, CHUNK = 16 };

typedef struct tensor_map {
    uintptr_t address;
    uint64_t extents[RANK], strides[RANK]; /* the strides are in bytes */
    uint32_t box[RANK];
    uint32_t mark;
} tensor_map;
_Static_assert(sizeof(tensor_map) <= sizeof(CUtensorMap), "it must fit in a CUtensorMap");

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, int type, uint32_t rank, void *address,
                                const uint64_t *extents, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps, int interleave,
                                int swizzle, int l2_promotion, int fill) {
    ENTER(NEEDS_CONTEXT);
    if (sim.card->architecture < 90)
        return REFUSE(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90");
    REQUIRE(map && (uintptr_t)map % MAP_ALIGNMENT == 0 && extents && strides && box && steps);
    REQUIRE(address && (uintptr_t)address % CHUNK == 0 && l2_promotion >= 0 && l2_promotion <= 3);
    bool is_tf32 = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
    tensor_map made = {(uintptr_t)address, .strides = {is_tf32 ? 4 : 2}, .mark = MAP_MARK};
    if (rank != RANK || (!is_tf32 && type != CU_TENSOR_MAP_DATA_TYPE_UINT16) ||
        interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE ||
        swizzle < CU_TENSOR_MAP_SWIZZLE_32B || swizzle > CU_TENSOR_MAP_SWIZZLE_32B + 2 ||
        box[0] * made.strides[0] != 16u << swizzle || box[2] != 1)
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "this kind of tensor map is not simulated");
    for (int i = 0; i < RANK; i++) {
        REQUIRE(extents[i] >= 1 && extents[i] <= UINT64_C(1) << 32);
        REQUIRE(box[i] >= 1 && box[i] <= 256 && steps[i] == 1);
        REQUIRE(i == 0 || (strides[i - 1] % CHUNK == 0 && strides[i - 1] < UINT64_C(1) << 40));
        made.extents[i] = extents[i];
        made.strides[i] = i ? strides[i - 1] : made.strides[0];
        made.box[i] = box[i];
    }
    memset(map, 0, sizeof(CUtensorMap));
    memcpy(map, &made, sizeof made);
    return CUDA_SUCCESS;
}

/* How many of a box's elements along one mode are inside the tensor. */
static int64_t inside(const tensor_map *map, const int coordinates[RANK], int mode) {
    return max_i64(0, min_i64(map->box[mode], (int64_t)map->extents[mode] - coordinates[mode]));
}

static bool describe_copy(int thread, const tensor_map *map, const int at[RANK], tensor_copy *out) {
    if (map->mark != MAP_MARK)
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "a tensor copy was given no tensor map");
    else if (at[0] < 0 || at[1] < 0 || at[2] < 0)
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "negative coordinates are not simulated");
    else if (at[0] * map->strides[0] % CHUNK != 0)
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "a tensor copy's box is not on 16 bytes");
    if (block_faulted())
        return false;
    *out = (tensor_copy){.from = map->address,
                         .pitch = map->strides[1],
                         .rows = (unsigned short)map->box[1],
                         .read_rows = (unsigned short)(inside(map, at, 1) * inside(map, at, 2)),
                         .row_bytes = (unsigned char)(map->box[0] * map->strides[0]),
                         .read_bytes = (unsigned char)(inside(map, at, 0) * map->strides[0]),
                         .rounds_to_tf32 = map->strides[0] == sizeof(float)};
    for (int mode = 0; mode < RANK; mode++)
        out->from += at[mode] * map->strides[mode];
    return true;
}

bool tensor_copy_start(int thread, brim_sim_word to, brim_sim_word map, const int coordinates[3],
                       tensor_copy *out) {
    if (!access_check_aligned(thread, map, MAP_ALIGNMENT, "a tensor map") ||
        !access_check_aligned(thread, to, 128, "a tensor copy's target") ||
        !describe_copy(thread, (const tensor_map *)map, coordinates, out))
        return false;
    out->to = (unsigned)to;
    for (unsigned at = 0; at < tensor_copy_bytes(out); at += CHUNK) {
        void *chunk = access_shared(thread, swizzled(out->to + at, out->row_bytes), CHUNK,
                                    "a tensor copy's target");
        if (!chunk)
            return false;
        memset(chunk, GARBAGE, CHUNK);
    }
    block.machine->wrote = true;
    return true;
}

static void round_to_tf32(char *row, unsigned bytes) {
    for (unsigned at = 0; at < bytes; at += sizeof(float)) {
        float value;
        memcpy(&value, row + at, sizeof value);
        value = float_shorten(value, 13);
        memcpy(row + at, &value, sizeof value);
    }
}

bool tensor_copy_land(int thread, const tensor_copy *self) {
    for (unsigned i = 0; i < self->rows; i++) {
        char row[128] = {0};
        uintptr_t from = self->from + i * self->pitch;
        if (i < self->read_rows && self->read_bytes > 0) {
            if (!access_check(thread, from, self->read_bytes, false))
                return false;
            memcpy(row, (const void *)from, self->read_bytes);
        }
        if (self->rounds_to_tf32)
            round_to_tf32(row, self->row_bytes);
        for (unsigned at = 0; at < self->row_bytes; at += CHUNK) {
            unsigned to = swizzled(self->to + i * self->row_bytes + at, self->row_bytes);
            memcpy((char *)block.module->origin + to, row + at, CHUNK);
        }
    }
    return true;
}
