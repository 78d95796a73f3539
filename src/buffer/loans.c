/* A *loan* is a hold whose pointer the program has, from brim_buffers_acquire(). Brim may be handed
 * that pointer back, as a raw one, and must then keep to the terms of the hold. */
#include "buffer/state.h"

/* The buffers that have a loan, under the lock. The count may be read without it. */
static buffer_record *on_loan;
static atomic_int loan_count;

static bool has_loan(const buffer_record *buffer) {
    for (int i = 0; i < buffer->hold_count; i++)
        if (buffer->holds[i].lent)
            return true;
    return false;
}

void loans_update(buffer_record *buffer) {
    bool is_listed = buffer->loan_link != NULL;
    if (has_loan(buffer) == is_listed)
        return;
    if (is_listed) {
        *buffer->loan_link = buffer->next_on_loan;
        if (buffer->next_on_loan)
            buffer->next_on_loan->loan_link = buffer->loan_link;
        buffer->loan_link = NULL;
    } else {
        buffer->next_on_loan = on_loan;
        if (on_loan)
            on_loan->loan_link = &buffer->next_on_loan;
        buffer->loan_link = &on_loan;
        on_loan = buffer;
    }
    loan_count += is_listed ? -1 : 1;
}

buffer_loan buffer_loan_at(const void *pointer) {
    buffer_loan found = {0};
    if (loan_count == 0)
        return found;
    bool may_write = false;
    buffers_lock();
    for (const buffer_record *buffer = on_loan; buffer; buffer = buffer->next_on_loan) {
        for (const buffer_hold *hold = buffer->holds; hold < buffer->holds + buffer->hold_count;
             hold++) {
            if (!hold->lent || (uintptr_t)pointer - (uintptr_t)hold->lent >= buffer->bytes)
                continue;
            found.is_on_host |= hold->site == buffer->host;
            found.is_read_only = true;
            may_write |= hold->writes; /* two buffers may wrap the same memory */
        }
    }
    buffers_unlock();
    found.is_read_only &= !may_write;
    return found;
}
