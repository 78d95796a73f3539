/* Solves A x = b by conjugate gradients, on any device: `solver cuda`, `solver sim`, `solver cpu`.
 * No copy is written by hand, and every way out, failed or not, passes through the scope's end. */
#include <brim.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 48, MOST_STEPS = 4 * N };

#define TRY(call)                                                                                  \
    do {                                                                                           \
        brim_status tried = (call);                                                                \
        if (tried != BRIM_OK)                                                                      \
            return tried;                                                                          \
    } while (0)

static brim_tensor tensor(int rank, brim_buffer buffer) {
    static const int64_t extents[] = {N, N};
    return (brim_tensor){{BRIM_F64, rank, extents, NULL}, {.buffer = buffer}};
}

/* output = alpha * equation(inputs) + beta * output */
static brim_status compute(brim_scope *scope, const char *equation, int count,
                           const brim_tensor *inputs, double alpha, double beta,
                           brim_tensor output) {
    brim_run_options options = {sizeof options, &(brim_scalar){alpha, 0}, &(brim_scalar){beta, 0},
                                .stream = brim_scope_stream(scope)};
    return brim_einsum(equation, count, inputs, &output, NULL, &options);
}

/* y = alpha * x + beta * y */
static brim_status mix(brim_scope *scope, double alpha, brim_buffer x, double beta, brim_buffer y) {
    return compute(scope, "i->i", 1, (brim_tensor[]){tensor(1, x)}, alpha, beta, tensor(1, y));
}

static brim_status dot(brim_scope *scope, brim_buffer x, brim_buffer y, brim_buffer scratch,
                       double *result) {
    double *value;
    TRY(compute(scope, "i,i->", 2, (brim_tensor[]){tensor(1, x), tensor(1, y)}, 1, 0,
                tensor(0, scratch)));
    TRY(brim_buffer_acquire(scratch, BRIM_READ, NULL, (void **)&value));
    *result = *value;
    return brim_buffer_release(scratch, NULL);
}

static brim_status solve(brim_scope *scope, brim_buffer a, brim_buffer b, brim_buffer *x,
                         int *steps) {
    brim_buffer residual, direction, image, scratch;
    TRY(brim_scope_buffer(scope, N * sizeof(double), x));
    TRY(brim_scope_output(scope, *x));
    TRY(brim_scope_buffer(scope, N * sizeof(double), &residual));
    TRY(brim_scope_buffer(scope, N * sizeof(double), &direction));
    TRY(brim_scope_buffer(scope, N * sizeof(double), &image));
    TRY(brim_scope_buffer(scope, sizeof(double), &scratch));
    TRY(brim_buffer_copy(residual, b, false));
    TRY(brim_buffer_copy(direction, b, false));
    double error, last_error, curvature;
    TRY(dot(scope, residual, residual, scratch, &error));
    for (*steps = 0; *steps < MOST_STEPS && error > 1e-22; ++*steps) {
        TRY(compute(scope, "ij,j->i", 2, (brim_tensor[]){tensor(2, a), tensor(1, direction)}, 1, 0,
                    tensor(1, image)));
        TRY(dot(scope, direction, image, scratch, &curvature));
        TRY(mix(scope, error / curvature, direction, 1, *x));
        TRY(mix(scope, -error / curvature, image, 1, residual));
        last_error = error;
        TRY(dot(scope, residual, residual, scratch, &error));
        TRY(mix(scope, 1, residual, error / last_error, direction));
    }
    return BRIM_OK;
}

/* Sets *worst to the largest error against the solution that b was made from. */
static brim_status run(const char *device, double *worst) {
    static double matrix[N][N], right_side[N];
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            matrix[i][j] = i == j ? 4 : 1.0 / (1 + abs(i - j));
            right_side[i] += matrix[i][j] * sin(j);
        }
    brim_buffer a, b, x = {0};
    TRY(brim_buffer_wrap(NULL, matrix, sizeof matrix, &a));
    TRY(brim_buffer_wrap(NULL, right_side, sizeof right_side, &b));

    brim_scope *scope;
    int steps = 0;
    TRY(brim_scope_begin(&(brim_scope_options){sizeof(brim_scope_options), .device = device},
                         &scope));
    TRY(brim_scope_end(scope, solve(scope, a, b, &x, &steps)));

    double *solution;
    TRY(brim_buffer_acquire(x, BRIM_READ, NULL, (void **)&solution));
    for (int i = 0; i < N; i++)
        if (!(fabs(solution[i] - sin(i)) <= *worst))
            *worst = fabs(solution[i] - sin(i));
    printf("%d unknowns in %d steps, with a largest error of %.1e\n", N, steps, *worst);
    TRY(brim_buffer_release(x, NULL));
    TRY(brim_buffer_destroy(x));
    TRY(brim_buffer_destroy(b));
    return brim_buffer_destroy(a);
}

int main(int argc, char **argv) {
    double worst = 0;
    if (run(argc > 1 ? argv[1] : NULL, &worst) != BRIM_OK) {
        fprintf(stderr, "%s\n", brim_last_error());
        return EXIT_FAILURE;
    }
    return worst < 1e-9 ? EXIT_SUCCESS : EXIT_FAILURE;
}
