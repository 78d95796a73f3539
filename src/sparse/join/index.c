/* Keys, and finding rows by them. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "sparse/join/block_list.h"

brim_status key_digits_of(const sparse_term *term, const int *labels, int count, key_digits *out) {
    out->count = count;
    out->end = 1;
    for (int i = count - 1; i >= 0; i--) {
        out->labels[i] = labels[i];
        out->weights[i] = out->end;
        if (__builtin_mul_overflow(out->end, max_i64(term->labels[labels[i]].sections.count, 1),
                                   &out->end))
            return fail(BRIM_ERROR_TOO_LARGE,
                        "the product of a tensor's counts of sections overflows 2^64");
    }
    return BRIM_OK;
}

static brim_status key_digits_of_set(const sparse_term *term, uint64_t labels, key_digits *out) {
    int listed[PROBLEM_MAX_MODES], count = 0;
    for (; labels; labels &= labels - 1)
        listed[count++] = __builtin_ctzll(labels);
    return key_digits_of(term, listed, count, out);
}

brim_status row_index_make(const sparse_term *term, const block_list *list, uint64_t labels,
                           row_index *out) {
    out->slots = NULL;
    TRY(key_digits_of_set(term, labels, &out->digits));
    uint64_t keys =
        out->digits.end < (uint64_t)list->count ? out->digits.end : (uint64_t)list->count;
    size_t slot_count = (size_t)2 << ceil_log2((int64_t)keys);
    out->mask = slot_count - 1;
    out->slots = host_calloc(1, slot_count * sizeof *out->slots + list->count * sizeof *out->next);
    if (!out->slots)
        return BRIM_ERROR_OUT_OF_MEMORY;
    out->next = (int32_t *)(out->slots + slot_count);
    for (int32_t row = (int32_t)list->count - 1; row >= 0; row--) {
        uint64_t key = key_of(&out->digits, list_coordinates(list, row), UINT64_MAX);
        struct row_slot *slot = row_index_slot(out, key);
        out->next[row] = slot->count ? slot->first : NO_BLOCK;
        *slot = (struct row_slot){key, row, slot->count + 1};
    }
    return BRIM_OK;
}

void row_index_release(row_index *self) {
    free(self->slots);
}

brim_status input_join_make(const sparse_term *term, bool needs_storage, input_join *out) {
    *out = (input_join){0};
    TRY(block_list_make(term, OPERAND_A, needs_storage, &out->a));
    TRY(block_list_make(term, OPERAND_B, needs_storage, &out->b));
    TRY(row_index_make(term, &out->b, out->a.labels & out->b.labels, &out->index));
    for (int64_t row = 0; row < out->a.count; row++) {
        uint64_t key = key_of(&out->index.digits, list_coordinates(&out->a, row), UINT64_MAX);
        out->matches += row_index_slot(&out->index, key)->count;
    }
    return check_block_count((double)out->matches, "pairs of blocks in one product");
}

void input_join_release(input_join *self) {
    block_list_release(&self->a);
    block_list_release(&self->b);
    row_index_release(&self->index);
}
