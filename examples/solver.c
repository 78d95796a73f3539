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

/* output = alpha * equation(inputs) + beta * output, on the device of the thread's scope. */
static brim_status compute(const char *equation, int count, const brim_tensor *inputs, double alpha,
                           double beta, brim_tensor output) {
    brim_run_options options = {sizeof options, .alpha = &(brim_scalar){alpha, 0},
                                .beta = &(brim_scalar){beta, 0}};
    return brim_einsum(equation, count, inputs, &output, NULL, &options);
}

/* y = alpha * x + beta * y */
static brim_status mix(double alpha, brim_buffer x, double beta, brim_buffer y) {
    return compute("i->i", 1, (brim_tensor[]){tensor(1, x)}, alpha, beta, tensor(1, y));
}

/* It is called inside a cycle, whose end destroys the buffer. */
static brim_status dot(brim_buffer x, brim_buffer y, double *result) {
    brim_buffer product;
    double *value;
    TRY(brim_buffer_create(NULL, sizeof *value, &product));
    TRY(compute("i,i->", 2, (brim_tensor[]){tensor(1, x), tensor(1, y)}, 1, 0, tensor(0, product)));
    TRY(brim_buffer_acquire(product, BRIM_READ, NULL, (void **)&value));
    *result = *value;
    return brim_buffer_release(product, NULL);
}

typedef struct solver {
    brim_buffer a, x, residual, direction;
    double error; /* the residual's square */
} solver;

/* One cycle of the workspace, from which its temporaries come. */
static brim_status step(solver *self) {
    brim_buffer image;
    double last_error, curvature;
    TRY(brim_buffer_create(NULL, N * sizeof(double), &image));
    TRY(compute("ij,j->i", 2, (brim_tensor[]){tensor(2, self->a), tensor(1, self->direction)}, 1, 0,
                tensor(1, image)));
    TRY(dot(self->residual, self->residual, &last_error));
    TRY(dot(self->direction, image, &curvature));
    TRY(mix(last_error / curvature, self->direction, 1, self->x));
    TRY(mix(-last_error / curvature, image, 1, self->residual));
    TRY(dot(self->residual, self->residual, &self->error));
    return mix(1, self->residual, self->error / last_error, self->direction);
}

static brim_status iterate(solver *self, brim_workspace *workspace, int *steps) {
    for (*steps = 0; self->error > 1e-22; ++*steps) {
        brim_scope *cycle;
        if (*steps == MOST_STEPS)
            return brim_fail(BRIM_ERROR_ARGUMENT, "the solver did not converge");
        TRY(brim_workspace_begin(workspace, &cycle));
        TRY(brim_scope_end(cycle, step(self)));
    }
    return BRIM_OK;
}

static brim_status solve(brim_scope *scope, brim_buffer a, brim_buffer b, brim_buffer *x,
                         int *steps) {
    TRY(brim_scope_buffer(scope, N * sizeof(double), x));
    TRY(brim_scope_output(scope, *x));
    solver self = {.a = a, .x = *x, .error = INFINITY};
    TRY(brim_scope_buffer(scope, N * sizeof(double), &self.residual));
    TRY(brim_scope_buffer(scope, N * sizeof(double), &self.direction));
    TRY(brim_buffer_copy(self.residual, b, false));
    TRY(brim_buffer_copy(self.direction, b, false));
    brim_workspace *workspace;
    TRY(brim_workspace_create(brim_scope_device(scope), 0, &workspace));
    brim_status status = iterate(&self, workspace, steps);
    brim_status destroyed = brim_workspace_destroy(workspace);
    return status != BRIM_OK ? status : destroyed;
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
        if (isnan(solution[i]) || fabs(solution[i] - sin(i)) > *worst)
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
