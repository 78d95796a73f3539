/* The mistakes that faults.cu can make. */
#ifndef BRIM_TESTS_SIM_FAULTS_H
#define BRIM_TESTS_SIM_FAULTS_H

typedef enum mistake {
    NO_MISTAKE,
    /* Each of these takes an offset. */
    GLOBAL_READ,
    GLOBAL_WRITE,
    STRUCT_RESULT,
    LIBRARY_COPY,
    VECTOR_READ,
    ATOMIC,
    STATIC_SHARED,
    DYNAMIC_SHARED,
    ASYNC_SOURCE,
    ASYNC_TARGET,
    DIVISION,
    ASSERTION,
    PRINTING,
    /* These never end. */
    SPLIT_BARRIER,
    LONELY_MBARRIER,
    SPIN_ON_BLOCK,
    /* These are illegal. */
    FOREIGN_MASK,
    RAW_MBARRIER,
    /* These give wrong answers. */
    NO_BARRIER,
    NO_WARP_BARRIER,
    NO_COPY_WAIT,
    NO_BARRIER_BEFORE_REUSE,
    NO_INITIAL_VALUE,
} mistake;

#endif
