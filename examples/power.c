/* The largest eigenvalue of a matrix by the power method, as a program with a constant.
 * BRIM_DEVICE chooses the device. */
#include <brim.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 32, STEPS = 20 };

static const char TEXT[] = "y[i] = A[ij] * x[j]\n"
                           "value[] = x[i] * y[i]\n"
                           "square[] = y[i] * y[i]\n"
                           "next[i] = y[i] / sqrt(square[])\n";

static brim_named_tensor named(const char *name, int rank, double *elements) {
    static const int64_t extents[] = {N, N};
    return (brim_named_tensor){name, {{BRIM_F64, rank, extents, NULL}, {.pointer = elements}}};
}

int main(void) {
    static double a[N * N], x[N];
    double value = 0;
    for (int i = 0; i < N; i++) {
        x[i] = 1;
        for (int j = 0; j < N; j++)
            a[i * N + j] = 1 + (i < j ? i : j);
    }

    const brim_named_tensor matrix = named("A", 2, a), input = named("x", 1, x);
    /* An output may be an input's array, which is read first. */
    const brim_named_tensor outputs[] = {named("next", 1, x), named("value", 0, &value)};
    const brim_program_options options = {.size = sizeof options,
                                          .output_count = 2,
                                          .outputs = (const char *[]){"next", "value"},
                                          .constant_count = 1,
                                          .constants = &matrix};
    brim_program *step = NULL;
    brim_status status = brim_program_create(TEXT, &options, &step);
    for (int i = 0; status == BRIM_OK && i < STEPS; i++)
        status = brim_program_run(step, 1, &input, 2, outputs, NULL);
    if (status != BRIM_OK)
        fprintf(stderr, "%s\n", brim_last_error());
    brim_program_destroy(step);

    /* The eigenvalues of the matrix min(i, j) have a closed form. */
    double exact = 0.25 / pow(sin(acos(-1) / (4 * N + 2)), 2);
    printf("the largest eigenvalue is %.6f, and should be %.6f\n", value, exact);
    return status == BRIM_OK && fabs(value / exact - 1) < 1e-12 ? EXIT_SUCCESS : EXIT_FAILURE;
}
