/* Lowering one term: the product of its factors, summed over the labels that are not kept. */
#ifndef BRIM_LANGUAGE_PRODUCT_H
#define BRIM_LANGUAGE_PRODUCT_H

#include "base/progress.h"
#include "program/edit/builder.h"

typedef struct multiplicand {
    reference tensor;
    bool divides;
} multiplicand;

typedef struct product_request {
    builder *build;
    multiplicand *factors; /* they are used up */
    int count;
    const reference *kept; /* NULL to sum nothing */
    /* A zero for each of the statement's labels. It is left so after a success. */
    int *holders;
    const brim_plan_options *options;
    progress *listener;
} product_request;

/* A term that sums nothing is multiplied in the order of its text, and any other in the cheapest.
 * The result may still have labels that are to be summed. */
brim_status lower_product(const product_request *request, reference *out);

#endif
