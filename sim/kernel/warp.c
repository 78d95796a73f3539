/* A warp's collectives. The last lane to arrive has the work done for all. */
#include "half.h"
#include "kernel/block.h"

enum { MMA_ROWS = 16, MMA_COLUMNS = 8, F64_DEPTH = 4, F16_DEPTH = 16 };

static brim_sim_word reduce(const brim_sim_thread *first, lanes members) {
    const brim_sim_thread *leader = &first[__builtin_ctz(members)];
    int64_t total = (int64_t)leader->arguments[1];
    FOR_EACH_LANE (lane, members & (members - 1)) {
        int64_t value = (int64_t)first[lane].arguments[1];
        switch (leader->arguments[2]) {
        case BRIM_SIM_ADD:
            total += value;
            break;
        case BRIM_SIM_MIN:
            total = value < total ? value : total;
            break;
        case BRIM_SIM_MAX:
            total = value > total ? value : total;
            break;
        case BRIM_SIM_AND:
            total &= value;
            break;
        case BRIM_SIM_OR:
            total |= value;
            break;
        default:
            total ^= value;
        }
    }
    return (brim_sim_word)total;
}

static lanes matching(const brim_sim_thread *first, lanes members, brim_sim_word value) {
    lanes found = 0;
    FOR_EACH_LANE (lane, members)
        found |= (lanes)(first[lane].arguments[1] == value) << lane;
    return found;
}

NOT_SANITIZED static void multiply_f64(const brim_sim_thread *first) {
    double a[MMA_ROWS][F64_DEPTH], b[MMA_COLUMNS][F64_DEPTH];
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const double *fragment = (const double *)first[lane].arguments[2];
        a[lane / 4][lane % 4] = fragment[0];
        a[lane / 4 + 8][lane % 4] = fragment[1];
        b[lane / 4][lane % 4] = *(const double *)first[lane].arguments[3];
    }
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        double *d = (double *)first[lane].arguments[1];
        for (int i = 0; i < 4; i++) {
            const double *row = a[lane / 4 + i / 2 * 8], *column = b[lane % 4 * 2 + i % 2];
            d[i] = d[i] + row[0] * column[0] + row[1] * column[1] + row[2] * column[2] +
                   row[3] * column[3];
        }
    }
}

NOT_SANITIZED static void unpack_pair(float *to, uint32_t pair, bool bfloat) {
    for (int i = 0; i < 2; i++, pair >>= 16)
        to[i] = bfloat ? bfloat_to_float((uint16_t)pair) : half_to_float((uint16_t)pair);
}

NOT_SANITIZED static void multiply_f16(const brim_sim_thread *first, bool bfloat) {
    float a[MMA_ROWS][F16_DEPTH], b[MMA_COLUMNS][F16_DEPTH];
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const uint32_t *pairs_of_a = (const uint32_t *)first[lane].arguments[2];
        const uint32_t *pairs_of_b = (const uint32_t *)first[lane].arguments[3];
        for (int i = 0; i < 4; i++)
            unpack_pair(&a[lane / 4 + i % 2 * 8][lane % 4 * 2 + i / 2 * 8], pairs_of_a[i], bfloat);
        for (int i = 0; i < 2; i++)
            unpack_pair(&b[lane / 4][lane % 4 * 2 + i * 8], pairs_of_b[i], bfloat);
    }
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        float *d = (float *)first[lane].arguments[1];
        for (int i = 0; i < 4; i++) {
            const float *row = a[lane / 4 + i / 2 * 8], *column = b[lane % 4 * 2 + i % 2];
            double sum = d[i];
            for (int k = 0; k < F16_DEPTH; k++)
                sum += (double)row[k] * column[k];
            d[i] = (float)sum;
        }
    }
}

static void exchange(brim_sim_thread *first, lanes members, brim_sim_trap kind) {
    brim_sim_word common = kind == BRIM_SIM_BALLOT   ? matching(first, members, 1)
                           : kind == BRIM_SIM_REDUCE ? reduce(first, members)
                                                     : 0;
    FOR_EACH_LANE (lane, members) {
        const brim_sim_word *arguments = first[lane].arguments;
        unsigned source = arguments[2] % WARP_SIZE;
        if (kind == BRIM_SIM_SHUFFLE) /* an absent lane gives garbage */
            first[lane].result = members >> source & 1 ? first[source].arguments[1] : UINT64_MAX;
        else if (kind == BRIM_SIM_MATCH)
            first[lane].result = matching(first, members, arguments[1]);
        else
            first[lane].result = common;
    }
}

/* Does the thread's collective, if every living lane of its mask has come to the same one. */
static void try_collective(int thread) {
    int warp_number = thread / WARP_SIZE;
    warp *own = &block.warps[warp_number];
    brim_sim_thread *self = &block.threads[thread], *first = self - thread % WARP_SIZE;
    lanes members = (lanes)self->arguments[0] & own->alive;
    if (members & ~own->gathering)
        return;
    FOR_EACH_LANE (lane, members)
        if (first[lane].trap != self->trap || first[lane].arguments[0] != self->arguments[0])
            return;
    if (self->trap < BRIM_SIM_MMA_F64)
        exchange(first, members, self->trap);
    else if (members != UINT32_MAX)
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "mma needs all 32 lanes, not %#x", members);
    else if (self->trap >= BRIM_SIM_WGMMA_BEGIN)
        wgmma_serve(warp_number);
    else if (self->trap == BRIM_SIM_MMA_F64)
        multiply_f64(first);
    else
        multiply_f16(first, self->trap == BRIM_SIM_MMA_BF16);
    own->gathering &= ~members;
    block_wake(warp_number, members);
}

bool warp_gather(int thread) {
    lanes mask = (lanes)block.threads[thread].arguments[0];
    if (!(mask & lane_bit(thread))) {
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "lane %d is not in its own mask %#x",
                    thread % WARP_SIZE, mask);
        return false;
    }
    block.warps[thread / WARP_SIZE].gathering |= lane_bit(thread);
    try_collective(thread);
    return false;
}

void warp_note_exit(int warp_number) {
    FOR_EACH_LANE (lane, block.warps[warp_number].gathering)
        if (block.warps[warp_number].gathering >> lane & 1)
            try_collective(warp_number * WARP_SIZE + (int)lane);
}

/* Lanes count as converged if they ask from the same line, once nothing else can run. */
bool warp_answer_masks(void) {
    bool answered = false;
    for (int i = 0; i < block.warp_count; i++) {
        lanes asking = block.warps[i].asking_mask;
        brim_sim_thread *first = &block.threads[(size_t)i * WARP_SIZE];
        FOR_EACH_LANE (lane, asking)
            first[lane].result = matching(first, asking, first[lane].arguments[1]);
        block.warps[i].asking_mask = 0;
        block_wake(i, asking);
        answered |= asking != 0;
    }
    return answered;
}
