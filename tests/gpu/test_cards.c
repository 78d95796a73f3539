/* What Brim chooses and predicts on each card that the simulator can be. Nothing here runs. */
#include "device/cards.h"
#include "support/check.h"

#include <brim.h>
#include <brim/sim.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPERANDS = 17, MOST_MODES = 32 };

/* From NVIDIA's data sheets: dense TFLOP/s on the quickest unit for each type, and GB/s. */
typedef struct card_peaks {
    const char *name;
    double f64, f32, f16, bf16, bandwidth;
} card_peaks;

static const card_peaks CARDS[] = {
    {"V100", 7.83, 15.7, 125, 15.7, 900},
    {"T4", 0.255, 8.15, 65, 8.15, 320.1},
    {"A100", 19.5, 19.5, 312, 312, 2039.1},
    {"L4", 0.474, 30.3, 121, 121, 300.1},
    {"L40S", 1.432, 91.7, 362, 362, 864.1},
    {"RTX 3090", 0.556, 35.6, 71.2, 71.2, 936.1},
    {"RTX 4090", 1.291, 82.6, 165.2, 165.2, 1008.1},
    {"H100", 67, 67, 989, 989, 3353},
    {"H20", 1, 44, 148, 148, 4023},
    {"RTX 5090", 1.637, 104.8, 209.6, 209.6, 1792.2},
    {"B200", 37.3, 75, 2250, 2250, 7700},
};

typedef struct opened_card {
    const card_peaks *peaks;
    brim_context *context;
    brim_device *device;
} opened_card;

static opened_card open_card(const char *name) {
    opened_card self = {.peaks = CARDS};
    while (strcmp(self.peaks->name, name) != 0)
        self.peaks++;
    CHECK_OK(brim_sim_configure(&(brim_sim_options){sizeof(brim_sim_options), .card = name}));
    CHECK_OK(brim_context_create(&self.context));
    CHECK_OK(brim_device_get(self.context, "sim", &self.device));
    return self;
}

typedef struct prediction {
    char strategy[32], steps[256];
    double seconds, flops, bytes;
} prediction;

static double number_after(const char *text, const char *key) {
    const char *at = strstr(text, key);
    return at ? strtod(at + strlen(key), NULL) : 0;
}

static prediction read_prediction(brim_plan *plan, const brim_data *inputs, brim_data output) {
    prediction found = {0};
    char *text;
    CHECK_OK(brim_plan_explain(plan, inputs, output, NULL, &text));
    CHECK(sscanf(strstr(text, "strategy: "), "strategy: %31s\nsteps: %255[^\n]", found.strategy,
                 found.steps) >= 1);
    found.seconds = number_after(text, "predicted: ") * 1e-6;
    found.flops = number_after(text, "\nflops: ");
    free(text);
    brim_plan_destroy(plan);
    return found;
}

/* `extents` is as in a table: "a=2,b=3". The operands are on the device unless `on_host`. */
static prediction predict(brim_device *device, brim_type type, const char *equation,
                          const char *extents, bool on_host) {
    int64_t of_letters[128] = {0}, shapes[MOST_OPERANDS][MOST_MODES];
    brim_layout layouts[MOST_OPERANDS] = {{0}};
    brim_data data[MOST_OPERANDS];
    double points = 1, bytes = 0;
    for (char *next = (char *)extents; *next; next += *next == ',') {
        int letter = (unsigned char)next[0];
        points *= (double)(of_letters[letter] = strtoll(next + 2, &next, 10));
    }
    int count = 0;
    for (const char *next = equation;; next += *next == ',' ? 1 : 2) {
        double elements = 1;
        layouts[count] = (brim_layout){type, 0, shapes[count], NULL};
        for (; *next && !strchr(",-", *next); next++)
            elements *= (double)(shapes[count][layouts[count].rank++] = of_letters[(int)*next]);
        bytes += elements * (double)brim_type_size(type);
        /* An explanation reads no data, so these only need to be far apart. */
        data[count] = (brim_data){(char *)shapes + ((int64_t)count << 36), BRIM_PLACE_HOST, {0}, 0};
        if (!*next)
            break;
        count++;
    }
    brim_plan *plan;
    CHECK_OK(brim_plan_einsum(equation, count, layouts, &layouts[count],
                              &(brim_plan_options){sizeof(brim_plan_options), .device = device},
                              &plan));
    prediction found = read_prediction(plan, on_host ? data : NULL, data[count]);
    found.bytes = bytes;
    if (count <= 2)
        found.flops = count < 2 ? 0 : points * (type >= BRIM_C64 ? 8 : 2);
    return found;
}

static void check_under_peaks(const card_peaks *peaks, brim_type type, const char *name,
                              prediction found) {
    double peak = type == BRIM_F16                       ? peaks->f16
                  : type == BRIM_BF16                    ? peaks->bf16
                  : type == BRIM_F32 || type == BRIM_C64 ? peaks->f32
                                                         : peaks->f64;
    if (found.flops / found.seconds > peak * 1e12 ||
        found.bytes / found.seconds > peaks->bandwidth * 1e9)
        FAIL("on the %s, %s is predicted to reach %.4g TFLOP/s and %.4g GB/s by %s", peaks->name,
             name, found.flops / found.seconds / 1e12, found.bytes / found.seconds / 1e9,
             found.strategy);
}

static void check_table(opened_card card, const char *path) {
    FILE *file = fopen(path, "r");
    CHECK(file);
    int rows = 0;
    for (char line[1024], name[64], type_name[8], equation[256], extents[512];
         fgets(line, sizeof line, file);) {
        if (line[0] == '#' ||
            sscanf(line, "%63s %7s %255s %511s", name, type_name, equation, extents) != 4 ||
            strcmp(name, "name") == 0)
            continue;
        brim_type type = BRIM_F16;
        while (strcmp(brim_type_name(type), type_name) != 0)
            type++;
        check_under_peaks(card.peaks, type, name,
                          predict(card.device, type, equation, extents, false));
        rows++;
    }
    CHECK(rows > 10);
    fclose(file);
}

static void no_prediction_for_the_tables_passes_a_peak(void) {
    for (size_t i = 0; i < sizeof CARDS / sizeof *CARDS; i++) {
        opened_card card = open_card(CARDS[i].name);
        check_table(card, TABLES "/apps.tsv");
        check_table(card, TABLES "/ml.tsv");
        check_table(card, TABLES "/chains.tsv");
        CHECK_OK(brim_context_destroy(card.context));
    }
}

/* Three 16-bit products make one, so the peak is a third of theirs. */
static void only_a_fast_hopper_splits_f32(void) {
    const brim_layout square = {BRIM_F32, 2, (const int64_t[]){8192, 8192}, NULL};
    for (size_t i = 0; i < sizeof CARDS / sizeof *CARDS; i++) {
        opened_card card = open_card(CARDS[i].name);
        brim_plan_options options = {sizeof options, .device = card.device,
                                     .precision = BRIM_PRECISION_SPLIT};
        brim_plan *plan;
        CHECK_OK(brim_plan_einsum("ik,kj->ij", 2, (brim_layout[]){square, square}, &square,
                                  &options, &plan));
        prediction found = read_prediction(plan, NULL, (brim_data){0});
        bool is_split = strstr(found.steps, "split-f32");
        CHECK_EQUAL(is_split, strcmp(CARDS[i].name, "H100") == 0);
        CHECK(2 * 0x1p39 / found.seconds <= 1e12 * (is_split ? CARDS[i].f16 / 3 : CARDS[i].f32));
        CHECK_OK(brim_context_destroy(card.context));
    }
}

/* A square of a matrix with 8 blocks on its diagonal, in each way that the card can do it. */
static void check_blocks(opened_card card, brim_type type, int64_t side) {
    static const char *const STRATEGIES[] = {NULL, "plain", "warps"};
    int64_t extents[16];
    int32_t coordinates[16];
    for (int i = 0; i < 16; i++) {
        extents[i] = side;
        coordinates[i] = i / 2;
    }
    brim_blocks *blocks;
    CHECK_OK(brim_blocks_create(&(brim_blocks_description){sizeof(brim_blocks_description), 2,
                                                           (int[]){8, 8}, extents, 8,
                                                           .coordinates = coordinates},
                                &blocks));
    const brim_layout layout = brim_blocks_layout(blocks, type);
    for (int i = 0; i < 3; i++) {
        brim_plan *plan;
        CHECK_OK(
            brim_plan_einsum("ik,kj->ij", 2, (brim_layout[]){layout, layout}, &layout,
                             &(brim_plan_options){sizeof(brim_plan_options), .device = card.device,
                                                  .strategy = STRATEGIES[i]},
                             &plan));
        prediction found = read_prediction(plan, NULL, (brim_data){0});
        found.bytes = 3.0 * 8 * (double)(side * side * (int64_t)brim_type_size(type));
        found.flops = (type >= BRIM_C64 ? 8.0 : 2.0) * 8 * (double)(side * side * side);
        check_under_peaks(card.peaks, type, "a block-sparse product", found);
    }
    brim_blocks_destroy(blocks);
}

static void no_prediction_for_blocks_passes_a_peak(void) {
    for (size_t i = 0; i < sizeof CARDS / sizeof *CARDS; i++) {
        opened_card card = open_card(CARDS[i].name);
        for (brim_type type = BRIM_F16; type <= BRIM_C128; type++)
            check_blocks(card, type, 1024);
        CHECK_OK(brim_context_destroy(card.context));
    }
}

static bool uses_cublas(prediction found) {
    return strstr(found.steps, "gemm");
}

static void heavy_products_go_to_cublas_where_nothing_was_measured(void) {
    for (size_t i = 0; i < sizeof CARDS / sizeof *CARDS; i++) {
        opened_card card = open_card(CARDS[i].name);
        for (brim_type type = BRIM_F16; type <= BRIM_C128; type++) {
            const prediction found[] = {
                predict(card.device, type, "ik,kj->ij", "i=4096,j=4096,k=4096", false),
                predict(card.device, type, "kbcj,ikac->ijab", "a=128,b=128,c=128,i=32,j=32,k=32",
                        false)};
            for (int shape = 0; shape < 2; shape++) {
                check_under_peaks(card.peaks, type, brim_type_name(type), found[shape]);
                if (strcmp(CARDS[i].name, "H100") != 0 && !uses_cublas(found[shape]))
                    FAIL("on the %s, shape %d in %s takes %s", CARDS[i].name, shape,
                         brim_type_name(type), found[shape].steps);
            }
        }
        CHECK_OK(brim_context_destroy(card.context));
    }
}

static void a_product_that_is_bound_by_memory_is_not_permuted(void) {
    for (size_t i = 0; i < sizeof CARDS / sizeof *CARDS; i++) {
        opened_card card = open_card(CARDS[i].name);
        prediction found =
            predict(card.device, BRIM_F32, "akb,jk->bja", "a=4096,b=4096,j=2,k=2", false);
        if (uses_cublas(found))
            FAIL("the %s takes %s", CARDS[i].name, found.steps);
        CHECK_OK(brim_context_destroy(card.context));
    }
}

/* On an H100 these multiply f32 as f64. */
static void f32_stays_off_weak_f64_units(void) {
    static const char *const NAMES[] = {"H20", "B200", "RTX 4090"};
    for (int i = 0; i < 3; i++) {
        opened_card card = open_card(NAMES[i]);
        for (int n = 16; n <= 1024; n *= 4) {
            char extents[64];
            snprintf(extents, sizeof extents, "a=512,b=512,j=%d,k=%d", n, n);
            prediction found = predict(card.device, BRIM_F32, "akb,jk->bja", extents, false);
            if (strstr(found.steps, "gett") || strstr(found.steps, "mma"))
                FAIL("the %s takes %s", NAMES[i], found.steps);
        }
        CHECK_OK(brim_context_destroy(card.context));
    }
}

static void many_cores_beat_a_card_with_weak_f64(void) {
    opened_card card = open_card("RTX 3090");
    brim_device *cpu;
    CHECK_OK(brim_device_get(card.context, "cpu", &cpu));
    const char *extents = "i=8192,j=8192,k=8192";
    double on_gpu = predict(card.device, BRIM_C128, "ik,kj->ij", extents, true).seconds;
    CHECK(on_gpu > 7.9);
    CHECK(predict(cpu, BRIM_C128, "ik,kj->ij", extents, true).seconds < on_gpu);
    CHECK_OK(brim_context_destroy(card.context));
}

static device_properties rates_of(const char *model, int architecture, int f64_slowdown) {
    device_properties gpu = {.architecture = architecture, .f64_slowdown = f64_slowdown};
    snprintf(gpu.model, sizeof gpu.model, "%s", model);
    card_find_rates(&gpu);
    return gpu;
}

static void a_card_is_known_by_its_name_and_its_driver(void) {
    CHECK(rates_of("NVIDIA H200", 90, 2).is_measured);
    CHECK(rates_of("NVIDIA GH200 480GB", 90, 2).is_measured);
    CHECK(rates_of("NVIDIA H20-3e", 90, 2).rates[GPU_UNIT_TENSOR_F64] == 0);
    CHECK(rates_of("NVIDIA H999", 90, 64).rates[GPU_UNIT_TENSOR_F64] == 0);
    CHECK(rates_of("NVIDIA GeForce GTX 1660", 75, 32).rates[GPU_UNIT_TENSOR_16_BIT] == 0);
    device_properties unknown = rates_of("NVIDIA X1", 150, 64);
    CHECK(!unknown.is_measured && unknown.rates[GPU_UNIT_TENSOR_F64] == 0);
    CHECK(unknown.rates[GPU_UNIT_F64] > 0 && unknown.rates[GPU_UNIT_F64] <= 2);
}

int main(int argc, char **argv) {
    const test_case cases[] = {TEST_CASE(no_prediction_for_the_tables_passes_a_peak),
                               TEST_CASE(only_a_fast_hopper_splits_f32),
                               TEST_CASE(no_prediction_for_blocks_passes_a_peak),
                               TEST_CASE(heavy_products_go_to_cublas_where_nothing_was_measured),
                               TEST_CASE(a_product_that_is_bound_by_memory_is_not_permuted),
                               TEST_CASE(f32_stays_off_weak_f64_units),
                               TEST_CASE(many_cores_beat_a_card_with_weak_f64),
                               TEST_CASE(a_card_is_known_by_its_name_and_its_driver)};
    setenv("BRIM_NUM_THREADS", "32", 1);
    return test_main(argc, argv, cases, sizeof cases / sizeof cases[0]);
}
