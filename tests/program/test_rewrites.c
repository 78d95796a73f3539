/* What the passes find in statements, as the explanation shows it. The random programs of
 * tests/python hold the results to an evaluator of their own. */
#include "program/workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char NODE[] = "\nnode ";

/* Runs it, and checks how many nodes it has. */
static void open_with_nodes(workload *self, workload_request request, int nodes) {
    workload_open(self, request);
    if (workload_count(self, NODE) != nodes)
        FAIL("there are not %d nodes in\n%s", nodes, workload_explain(self));
    workload_repeat(self, 2);
}

static void check_nodes(workload_request request, int nodes) {
    workload self;
    open_with_nodes(&self, request, nodes);
    workload_close(&self);
}

static void what_no_output_needs_is_dropped(void) {
    const char *source = "u[ij] = A[ik] * B[kj]\nw[ij] = exp(u[ij])\nv[i] = A[ik] * x[k]";
    check_nodes((workload_request){source, .outputs = "v"}, 1);
    check_nodes((workload_request){source, .outputs = "v w"}, 3);
}

static void a_common_product_is_computed_once(void) {
    workload self;
    open_with_nodes(&self,
                    (workload_request){"u[ij] = exp(x[ij]) * t[]; p[ij] = A[ik] * B[kj]\n"
                                       "q[ba] = 3 * B[ca] * A[bc] + u[ba]",
                                       "i=40,j=40,k=40,a=40,b=40,c=40", .outputs = "p q"},
                    2);
    CHECK(workload_explained(&self, "flops: ") < 1.2 * 2 * 40 * 40 * 40);
    workload_close(&self);
}

static void terms_that_share_an_operand_are_one_product(void) {
    static const char *const sources[] = {
        "r[ij] = 2 * A[ik] * T[kj]\nr[ij] -= B[li] * T[lj]\nr[ij] += T[kj] * C[ik]",
        "p[ji] = A[ik] * T[kj]; q[ij] = B[li] * T[lj]; r[ij] = p[ji] - q[ij] / 2"};
    for (int i = 0; i < 2; i++) {
        workload self;
        open_with_nodes(&self, (workload_request){sources[i], .extents = "i=70,j=300,k=70,l=70"},
                        2);
        CHECK(workload_explained(&self, "flops: ") < 1.1 * 2 * 70 * 300 * 70);
        workload_close(&self);
    }
}

static void adding_large_operands_to_save_a_small_product_is_not_done(void) {
    check_nodes((workload_request){"y[i] = A[ij] * x[j] + B[ij] * x[j]", .extents = "i=300,j=300"},
                2);
}

static void each_term_adds_into_its_target(void) {
    workload self;
    open_with_nodes(&self,
                    (workload_request){"r[ij] = A[ik] * B[kj]\nr[ij] += 3 * E[ji]\n"
                                       "r[ij] -= 2 * C[jl] * D[il]\ns[ji] = r[ij] + F[ijl] * y[l]",
                                       .extents = "i=30,j=20"},
                    3);
    CHECK(workload_explained(&self, "peak memory: ") < sizeof(double[30][20]));
    workload_close(&self);
}

static void neighbours_are_one_pass(void) {
    workload self;
    open_with_nodes(&self,
                    (workload_request){"W[abc] = P[abf] * Q[cf]\n"
                                       "V[abc] = W[abc] + M[ab] * x[c] + N[ac] * y[b]\n"
                                       "Y[abc] = 4 * V[abc] + V[bca] - 2 * V[cba]\n"
                                       "s[] = W[abc] * Y[abc] / (e[a] + e[b] + e[c])",
                                       .extents = "a=40,b=40,c=40"},
                    2);
    CHECK(workload_explained(&self, "peak memory: ") < 1.5 * 40 * 40 * 40 * sizeof(double));
    workload_close(&self);
}

static void a_costly_value_with_many_readers_is_stored(void) {
    check_nodes((workload_request){"t[i] = exp(x[i]) / log(x[i] + 1); y[ij] = t[i] * t[j] + A[ij]",
                                   .extents = "i=300,j=300"},
                2);
}

/* Over the most inputs that one node can have. */
static void a_long_sum_of_tensors_is_several_passes(void) {
    char source[4096] = "y[abcdef] = x[abcdef]";
    for (int i = 1; i < 100; i++) {
        char labels[] = "abcdef";
        for (int place = 0, digits = i * 7; place < 5; digits /= 6 - place++) {
            char moved = labels[place + digits % (6 - place)];
            labels[place + digits % (6 - place)] = labels[place];
            labels[place] = moved;
        }
        sprintf(source + strlen(source), " + %d * x[%s]", i, labels);
    }
    check_nodes((workload_request){.text = source}, 2);
}

static void the_order_keeps_the_peak_low(void) {
    workload self;
    workload_open(&self, (workload_request){
                             "p[ij] = A[ik] * B[kj]; q[ij] = C[ik] * D[kj]; r[ij] = E[ik] * F[kj]\n"
                             "u[] = p[ij] * p[ji]; v[] = q[ij] * q[ji]; w[] = r[ij] * r[ji]\n"
                             "s[] = u[] * v[] * w[]",
                             .extents = "i=100,j=100"});
    CHECK(workload_explained(&self, "peak memory: ") < 1.5 * 100 * 100 * sizeof(double));
    workload_repeat(&self, 1);
    workload_close(&self);
}

static void what_depends_on_constants_alone_is_computed_once(void) {
    workload self;
    open_with_nodes(
        &self,
        (workload_request){"K[ij] = A[ik] * A[jk]; y[i] = exp(K[ij] / 90) * x[j] / (e[i] + e[j])",
                           "i=60,j=60,k=60", .constants = "A e"},
        3);
    CHECK_EQUAL(workload_count(&self, ", once"), 2);
    CHECK_EQUAL(workload_explained(&self, "kept: "), sizeof(double[60][60]));
    workload_close(&self);
}

static void a_broadcast_of_constants_is_not_kept(void) {
    check_nodes((workload_request){"y[ijk] = x[ijk] / (e[i] + e[j] + e[k])", .constants = "e"}, 1);
}

/* The work is at most `most_work` times what it is with no limit. */
static void check_fits(workload_request request, size_t limit, double most_work) {
    workload self;
    workload_open(&self, request);
    double flops = workload_explained(&self, "flops: ");
    CHECK(workload_explained(&self, "peak memory: ") > 4 * (double)limit);
    workload_close(&self);
    request.memory_limit = limit;
    workload_open(&self, request);
    if (workload_explained(&self, "flops: ") > most_work * flops)
        FAIL("it had %g flops, but now\n%s", flops, workload_explain(&self));
    workload_repeat(&self, 1);
    CHECK(workload_pool(&self).peak_live <= limit);
    workload_close(&self);
}

static void labels_are_cut_across_statements(void) {
    check_fits(
        (workload_request){"v[iajb] = B[Qia] * B[Qjb]\n"
                           "s[] = v[iajb] * (2 * v[iajb] - v[ibja]) / (p[i] + p[j] + q[a] + q[b])",
                           .extents = "i=7,j=7,a=12,b=12,Q=9"},
        8000, 1.01);
}

static void a_row_is_normalized_within_a_slice(void) {
    check_fits((workload_request){"s[ij] = Q[ik] * K[jk]; p[ij] = exp(s[ij] / 9); n[i] = p[ij]\n"
                                  "o[ik] = p[ij] * V[jk] / n[i]",
                                  .extents = "i=101,j=90"},
               9000, 1.01);
}

static void a_value_whose_readers_cannot_share_a_loop_is_computed_again(void) {
    check_fits(
        (workload_request){"v[ij] = A[ik] * B[jk]; n[] = v[ij] * v[ji]; y[i] = log(v[ij] + n[])",
                           .extents = "i=61,j=61"},
        4000, 3.1);
}

/* No label is in all of the large steps, so each slice carries a share of a sum through products.
 */
static void a_summed_label_is_cut_in_a_chain_of_products(void) {
    check_fits(
        (workload_request){
            "t[abc] = A[abk] * B[kc]; u[bcd] = t[abc] * C[ad]; w[cde] = u[bcd] * D[be]\n"
            "x[def] = w[cde] * E[cf]; s[] = x[def] * F[def]",
            .extents = "a=12,b=12,c=12,d=12,e=12,f=12"},
        4000, 30);
}

static void a_large_temporary_is_cut_where_that_is_free(void) {
    workload self;
    workload_open(&self,
                  (workload_request){"t[eij] = D[ik] * u[ekj]; w[eij] = D[kj] * t[eik] / g[eij]",
                                     "e=1000000,i=8,j=8,k=8", .has_no_data = true});
    CHECK(workload_explained(&self, "peak memory: ") < 20 << 20);
    workload_close(&self);
    workload_open(&self, (workload_request){"t[ij] = A[ik] * B[kj]; w[ij] = t[ik] * t[kj]",
                                            "i=4000,j=4000,k=4000", .has_no_data = true});
    CHECK_EQUAL(workload_count(&self, "loop:"), 0);
    workload_close(&self);
}

static void a_limit_that_no_cut_meets_is_refused(void) {
    workload self;
    workload_open(&self,
                  (workload_request){"d[ii] = x[i]; t[ij] = d[ik] * A[kj]; s[] = t[ij] * t[ji]",
                                     "i=40,j=40,k=40", .memory_limit = 1000});
    CHECK_ERROR(workload_run(&self, NULL), BRIM_ERROR_OUT_OF_MEMORY, "no way was found",
                "limit of 1000 bytes");
    workload_close(&self);
}

/* Nothing may recurse along a chain, or take time by its square. */
static void a_very_long_program_is_planned(void) {
    enum { STATEMENTS = 20000 };
    static const char *const lines[] = {"y[i] += A[ij] * x[j]\n", "y[i] = y[i] - x[i] / 8\n"};
    char *source = malloc(STATEMENTS * (size_t)32), *end = source;
    CHECK(source);
    end = stpcpy(end, "y[i] = x[i]\n");
    for (int i = 0; i < STATEMENTS; i++)
        end = stpcpy(end, lines[i % 2]);
    workload self;
    workload_open(&self, (workload_request){.text = source});
    CHECK_OK(workload_run(&self, NULL));
    const double *x = self.tensors[0].host, *a = self.tensors[1].host, *y = self.tensors[2].host;
    double expected =
        x[0] + STATEMENTS / 2.0 * (a[0] * x[0] + a[1] * x[1] + a[2] * x[2] - x[0] / 8);
    CHECK(y[0] > expected * (1 - 1e-11) && y[0] < expected * (1 + 1e-11));
    workload_close(&self);
    free(source);
}

TEST_MAIN(TEST_CASE(what_no_output_needs_is_dropped), TEST_CASE(a_common_product_is_computed_once),
          TEST_CASE(terms_that_share_an_operand_are_one_product),
          TEST_CASE(adding_large_operands_to_save_a_small_product_is_not_done),
          TEST_CASE(each_term_adds_into_its_target), TEST_CASE(neighbours_are_one_pass),
          TEST_CASE(a_costly_value_with_many_readers_is_stored),
          TEST_CASE(a_long_sum_of_tensors_is_several_passes),
          TEST_CASE(the_order_keeps_the_peak_low),
          TEST_CASE(what_depends_on_constants_alone_is_computed_once),
          TEST_CASE(a_broadcast_of_constants_is_not_kept),
          TEST_CASE(labels_are_cut_across_statements),
          TEST_CASE(a_row_is_normalized_within_a_slice),
          TEST_CASE(a_value_whose_readers_cannot_share_a_loop_is_computed_again),
          TEST_CASE(a_summed_label_is_cut_in_a_chain_of_products),
          TEST_CASE(a_large_temporary_is_cut_where_that_is_free),
          TEST_CASE(a_limit_that_no_cut_meets_is_refused),
          TEST_CASE(a_very_long_program_is_planned))
