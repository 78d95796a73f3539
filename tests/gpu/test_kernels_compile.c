/* The contraction kernels compile with the real NVRTC, which needs no GPU. */
#include "contract/gpu/box/box.h"
#include "contract/gpu/gett/gett.h"
#include "contract/gpu/plain/plain.h"
#include "contract/gpu/repack/repack.h"
#include "contract/gpu/skinny/skinny.h"
#include "contract/gpu/split_f32/split_f32.h"
#include "contract/gpu/wgmma/wgmma.h"
#include "kernel/builtin.h"
#include "kernel/compile/compile.h"
#include "sparse/gpu/engine.h"
#include "support/architectures.h"

#include <stdlib.h>
#include <string.h>

static void check_compiles(const char *source, const char *entry, int architecture) {
    char *whole;
    CHECK_OK(builtin_kernel_text(source, entry, &whole));
    compile_result code;
    bool from_disk;
    CHECK_OK(kernel_compile(test_nvrtc(), architecture,
                            &(kernel_recipe){.title = entry, .text = whole, .entry = entry}, &code,
                            &from_disk));
    CHECK(code.image_size > 4 && memcmp(code.image, "\177ELF", 4) == 0);
    compile_result_free(&code);
    free(whole);
}

static void check_sparse(sparse_kernel kernel, brim_type type, int method, int architecture) {
    char entry[KERNEL_ENTRY_CAPACITY];
    check_compiles(sparse_kernel_entry(kernel, type, method, entry), entry, architecture);
}

/* Each kernel and each method, with the types taking turns. */
static void block_sparse_kernels_compile(void) {
    check_sparse(KERNEL_TILES, BRIM_F64, METHOD_MMA_F64, 90);
    check_sparse(KERNEL_FINISH, BRIM_C128, 0, 90);
    check_sparse(KERNEL_SKINNY, BRIM_BF16, 0, 75);
    check_sparse(KERNEL_PLAIN, BRIM_C64, 0, 75);
    for (int i = 0; i < 4 * (KERNEL_FINISH + 1) && test_is_thorough(); i++)
        check_sparse((sparse_kernel)(i / 4), (brim_type)(BRIM_F32 + i % 4), METHOD_MMA_F64, 90);
}

static void every_kernel_compiles_for_sm_90(void) {
    char entry[KERNEL_ENTRY_CAPACITY];
    for (brim_type type = BRIM_F16; type <= BRIM_C128; type++) {
        if (type >= BRIM_F32) {
            check_compiles(plain_kernel_entry(type, PLAIN_FEW_MODES, entry), entry, 90);
            check_compiles(plain_kernel_entry(type, PLAIN_MAX_MODES, entry), entry, 90);
            check_compiles(gett_kernel_entry(type, entry), entry, 90);
        }
        /* The types take turns, and the widest has the first kernel. */
        check_compiles(skinny_kernel_entry(
                           &skinny_kernels[(BRIM_C128 - type) % skinny_kernel_count], type, entry),
                       entry, 90);
        if (type == BRIM_F64)
            check_compiles(gett_sum_kernel_entry(type, entry), entry, 90);
        for (const box_kernel *each = box_kernels; each < box_kernels + box_kernel_count; each++) {
            if (!box_kernel_serves(each, each->kind, type))
                continue;
            check_compiles(box_kernel_entry(each, type, 2, entry), entry, 90);
            if (each->kind == BOX_ELEMENTWISE)
                check_compiles(box_kernel_entry(each, type, 1, entry), entry, 90);
        }
    }
}

static void check_split_f32(brim_type type) {
    char entry[KERNEL_ENTRY_CAPACITY];
    for (int kernel = 0; kernel < SPLIT_F32_KERNEL_COUNT; kernel++)
        check_compiles(split_f32_kernel_entry((split_f32_kernel)kernel, type, entry), entry, 90);
}

/* Each width and each type, which take turns unless the run is thorough. */
static void wgmma_and_split_kernels_compile(void) {
    char entry[KERNEL_ENTRY_CAPACITY];
    for (int i = 0; i < (test_is_thorough() ? 12 : 4); i++)
        check_compiles(
            wgmma_kernel_entry((brim_type)(BRIM_F16 + i % 3), 64 * (4 - i % 4), false, entry),
            entry, 90);
    check_compiles(wgmma_kernel_entry(BRIM_F16, 128, true, entry), entry, 90);
    check_split_f32(BRIM_F32);
    check_split_f32(BRIM_C64);
}

/* The narrowest and the widest, unless the run is thorough. */
static void repack_kernels_compile(void) {
    char entry[KERNEL_ENTRY_CAPACITY];
    for (int columns = 1, turn = 0; columns <= REPACK_MAX_COLUMNS; turn++) {
        const repack_kernel *kernel = repack_kernel_for(columns);
        if (test_is_thorough() || turn == 0 || kernel->columns == REPACK_MAX_COLUMNS)
            check_compiles(repack_kernel_entry(turn ? BRIM_F16 : BRIM_BF16, kernel, entry), entry,
                           90);
        columns = kernel->columns + 1;
    }
    check_compiles(repack_pack_entry(entry), entry, 90);
}

static void check_box_kernel(box_kind kind, brim_type type, int architecture) {
    char entry[KERNEL_ENTRY_CAPACITY];
    const box_kernel *kernel = box_kernels;
    while (!box_kernel_serves(kernel, kind, type))
        kernel++;
    check_compiles(box_kernel_entry(kernel, type, 2, entry), entry, architecture);
}

/* The types take turns, but bf16 is always there, since its conversions depend on the card. */
static void check_families(int architecture) {
    static int turn;
    char entry[KERNEL_ENTRY_CAPACITY];
    brim_type wide = (brim_type)(BRIM_F32 + turn++ % 4);
    check_compiles(plain_kernel_entry(wide, PLAIN_FEW_MODES, entry), entry, architecture);
    check_compiles(skinny_kernel_entry(skinny_kernels, wide, entry), entry, architecture);
    check_box_kernel(BOX_ELEMENTWISE, architecture < 80 ? BRIM_BF16 : wide, architecture);
    check_box_kernel(architecture < 80 ? BOX_ELEMENTWISE : BOX_MMA, wide, architecture);
    if (architecture >= 80)
        check_box_kernel(BOX_MMA, BRIM_BF16, architecture);
    if (architecture == 80 || architecture == 90 || architecture == 100)
        check_sparse(KERNEL_WARPS, BRIM_F64, METHOD_MMA_F64, architecture);
    else if (architecture == 86 || architecture == 120)
        check_sparse(KERNEL_WARPS, BRIM_F32, METHOD_MMA_TF32, architecture);
    else
        check_sparse(KERNEL_WARPS, wide, METHOD_FMA, architecture);
    if (architecture == 90) {
        check_box_kernel(BOX_MMA_WS, wide, architecture);
        check_compiles(gett_kernel_entry(wide, entry), entry, architecture);
        check_compiles(wgmma_kernel_entry(BRIM_F16, 256, false, entry), entry, architecture);
        check_split_f32(BRIM_F32);
    }
}

static void each_family_compiles_for_each_architecture(void) {
    for_each_architecture(check_families);
}

TEST_MAIN(TEST_CASE(each_family_compiles_for_each_architecture),
          TEST_CASE(every_kernel_compiles_for_sm_90), TEST_CASE(wgmma_and_split_kernels_compile),
          TEST_CASE(repack_kernels_compile), TEST_CASE(block_sparse_kernels_compile))
