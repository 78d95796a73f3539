/* Counts the ways to tile a board with dominoes, as a network whose slices MPI's ranks share.
 * Each square is a tensor with a label for each side, and is 1 if a domino crosses just one.
 *
 * mpiexec -n 4 slices_mpi */
#include <brim.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 12, SQUARES = SIDE * SIDE, MEMORY_LIMIT = 48 << 10 };

static void require(brim_status status) {
    if (status == BRIM_OK)
        return;
    fprintf(stderr, "%s\n", brim_last_error());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

/* A square of lower rank reads the start of the same array. */
static void describe_board(brim_operand *inputs, brim_data *data) {
    static const int64_t extents[] = {2, 2, 2, 2};
    static double elements[16] = {[1] = 1, [2] = 1, [4] = 1, [8] = 1};
    static int64_t labels[SQUARES][4];
    for (int64_t i = 0; i < SQUARES; i++) {
        int rank = 0;
        if (i % SIDE > 0)
            labels[i][rank++] = i - 1;
        if (i % SIDE < SIDE - 1)
            labels[i][rank++] = i;
        if (i >= SIDE)
            labels[i][rank++] = SQUARES + i - SIDE;
        if (i < SQUARES - SIDE)
            labels[i][rank++] = SQUARES + i;
        inputs[i] = (brim_operand){{BRIM_F64, rank, extents, NULL}, labels[i], false};
        data[i] = (brim_data){.pointer = elements};
    }
}

/* Kasteleyn's formula. */
static double exact_count(void) {
    double count = 1, angle = acos(-1) / (SIDE + 1);
    for (int j = 1; j <= SIDE / 2; j++)
        for (int k = 1; k <= SIDE / 2; k++)
            count *= 4 * (pow(cos(j * angle), 2) + pow(cos(k * angle), 2));
    return count;
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    static brim_operand inputs[SQUARES];
    static brim_data data[SQUARES];
    const brim_operand output = {.layout = {.type = BRIM_F64}};
    describe_board(inputs, data);

    /* One rank searches, so that all number the slices alike, whatever their machines. */
    static struct {
        int order[2 * (SQUARES - 1)];
        brim_cut cuts[BRIM_PATH_MAX_CUTS];
        brim_path_info info;
    } path = {.info.size = sizeof path.info};
    brim_plan_options options = {.size = sizeof options, .memory_limit = MEMORY_LIMIT};
    if (rank == 0)
        require(brim_network_path(SQUARES, inputs, &output, &options, path.order, path.cuts,
                                  &path.info));
    MPI_Bcast(&path, sizeof path, MPI_BYTE, 0, MPI_COMM_WORLD);

    brim_plan *plan = NULL;
    options.order = path.order;
    options.cuts = path.cuts;
    options.cut_count = path.info.cut_count;
    require(brim_plan_network(SQUARES, inputs, &output, &options, &plan));

    int64_t slices = brim_plan_slice_count(plan), first = slices * rank / ranks;
    const brim_slice_range own = {first, slices * (rank + 1) / ranks - first};
    const brim_run_options run = {.size = sizeof run, .slices = &own};
    double part = 0, count = 0;
    require(brim_plan_run(plan, data, (brim_data){.pointer = &part}, &run));
    brim_plan_destroy(plan);
    MPI_Reduce(&part, &count, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank > 0)
        return EXIT_SUCCESS;
    printf("%d ranks ran %ld slices: %.9e tilings, and there should be %.9e\n", ranks, (long)slices,
           count, exact_count());
    return fabs(count / exact_count() - 1) < 1e-12 ? EXIT_SUCCESS : EXIT_FAILURE;
}
