/* Sums the labels that only one input has before the product, which then has fewer terms. */
#ifndef BRIM_CONTRACT_PRESUM_H
#define BRIM_CONTRACT_PRESUM_H

#include "contract/strategy.h"

extern const strategy presum_strategy;

#endif
