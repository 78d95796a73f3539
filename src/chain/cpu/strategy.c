#include "chain/chain.h"

static brim_status plan(const planning *request, const chain_problem *p, chain_solution **offer) {
    (void)request;
    (void)p;
    *offer = NULL;
    return BRIM_OK;
}

const chain_strategy cpu_chain_strategy = {.plan = plan};
