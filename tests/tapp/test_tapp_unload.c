/* A client unloads TAPP after a product large enough to start threads, forks, and loads it again.
 */
#include "tapp/dialect.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 256 };

static bool square_a_matrix_of_ones(const dialect *tapp) {
    static double ones[SIDE * SIDE], result[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        ones[i] = 1;
        result[i] = 0;
    }
    const int64_t extents[] = {SIDE, SIDE}, strides[] = {1, SIDE};
    const int64_t ik[] = {'i', 'k'}, kj[] = {'k', 'j'}, ij[] = {'i', 'j'};
    const double alpha = 1, beta = 0;
    TAPP_tensor_info info;
    TAPP_tensor_product plan;
    bool right =
        dialect_create_info(tapp, &info, 0, TAPP_F64, 2, extents, strides) == 0 &&
        tapp->TAPP_create_tensor_product(&plan, 0, 0, info, ik, 0, info, kj, 0, info, ij, 0, info,
                                         ij, TAPP_DEFAULT_PREC) == 0 &&
        tapp->TAPP_execute_product(plan, 0, NULL, &alpha, ones, ones, &beta, NULL, result) == 0 &&
        tapp->TAPP_destroy_tensor_product(plan) == 0 && tapp->TAPP_destroy_tensor_info(info) == 0;
    for (int i = 0; i < SIDE * SIDE; i++)
        right = right && result[i] == SIDE;
    return right;
}

/* Runs any fork handlers that the library left behind. */
static bool can_fork(void) {
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(void) {
    for (int round = 0; round < 4; round++) {
        dialect tapp = dialect_load(round % 2 == 0);
        if (!square_a_matrix_of_ones(&tapp) || dlclose(tapp.library) != 0 || !can_fork()) {
            printf("round %d failed\n", round);
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
