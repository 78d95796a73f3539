/* Source, names, signatures and options: what is accepted, and what a refusal says. */
#include "fixture.h"

#include "kernel/source/declaration.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SET[] = "__global__ void set(int *out, float value) { *out = value; }";

static brim_status create(const char *source, const char *name, brim_kernel_options options) {
    brim_kernel *kernel = NULL;
    options.size = sizeof options;
    brim_status status = brim_kernel_create(fixture_device(), source, name, &options, &kernel);
    CHECK_EQUAL(kernel != NULL, status == BRIM_OK);
    if (kernel)
        CHECK_OK(brim_kernel_destroy(kernel));
    return status;
}

static brim_status declare(const char *name, const char *signature) {
    return create(SET, name, (brim_kernel_options){.signature = signature});
}

/* Runs a kernel that takes one int *, and returns what it wrote. */
static int result_of(const char *source, const char *name, const char *const *compiler_options) {
    brim_kernel_options options = {sizeof options, .compiler_options = compiler_options};
    brim_launch_config one = {.grid = {1, {1}}, .block = {1, {1}}};
    brim_kernel *kernel;
    int value = 0, *out = fixture_upload(&value, sizeof value);
    CHECK_OK(brim_kernel_create(fixture_device(), source, name, &options, &kernel));
    CHECK_OK(brim_launch(kernel, &one, ARGS(BRIM_POINTER(out)), NULL));
    CHECK_OK(brim_kernel_destroy(kernel));
    fixture_download(&value, out, sizeof value);
    return value;
}

static void a_compile_error_has_the_users_file_and_line(void) {
    const char *source = "\xef\xbb\xbf// saved on Windows\r\n\r\n"
                         "__global__ void f() { undeclared(); }\r\n";
    brim_kernel_options options = {.signature = "",
                                   .file_name = "C:\\new \"one\".cu",
                                   .compiler_options = (const char *[]){"-DA", "-DB=2", NULL}};
    CHECK_ERROR(create(source, "f", options), BRIM_ERROR_COMPILE, "undeclared");
    const char *log = brim_last_error();
    if (!strstr(log, "C:\\new \"one\".cu(3)") && !strstr(log, "C:\\new \"one\".cu:3:"))
        FAIL("the log lacks the place: %s", log);

    brim_kernel *generic = fixture_kernel(source, "f", NULL);
    CHECK_ERROR(brim_forall(generic, 1, 0, NULL, NULL), BRIM_ERROR_COMPILE, "kernel.cu",
                "undeclared");
    CHECK_OK(brim_kernel_destroy(generic));
}

static void a_signature_is_held_against_the_kernel(void) {
    CHECK_OK(declare("set", "int32_t *const,\r\n float"));
    CHECK_ERROR(declare("set", "int *out, double value"), BRIM_ERROR_COMPILE,
                "argument 2 (value) has one type in the signature");
    CHECK_ERROR(declare("set", "int *out"), BRIM_ERROR_COMPILE, "the signature has 1 parameters");
    CHECK_ERROR(declare("sett", "int *out, float value"), BRIM_ERROR_COMPILE, "sett");
}

static void names_and_options_stay_text(void) {
    CHECK_ERROR(declare("set; int x", NULL), BRIM_ERROR_ARGUMENT, "name", "offset 3");
    CHECK_ERROR(declare("set\n#error", NULL), BRIM_ERROR_ARGUMENT, "name", "offset 3");
    CHECK_ERROR(declare("", NULL), BRIM_ERROR_ARGUMENT, "empty");
    CHECK_ERROR(declare(NULL, NULL), BRIM_ERROR_ARGUMENT, "name is null");
    CHECK_ERROR(declare("set", "int), (float"), BRIM_ERROR_ARGUMENT, "parenthesis");
    CHECK_ERROR(declare("set", "int \"x"), BRIM_ERROR_ARGUMENT, "signature", "offset 4");
    static char long_name[5000];
    memset(long_name, 'a', sizeof long_name - 1);
    CHECK_ERROR(declare(long_name, NULL), BRIM_ERROR_TOO_LARGE, "4096");

    const char *options[] = {"-DA=1\n#error", NULL};
    brim_kernel_options with_options = {.compiler_options = options};
    CHECK_ERROR(create(SET, "set", with_options), BRIM_ERROR_ARGUMENT, "line break");
    options[0] = "-arch=sm_80";
    CHECK_ERROR(create(SET, "set", with_options), BRIM_ERROR_ARGUMENT, "device at hand");

    brim_device *cpu;
    brim_kernel *kernel;
    CHECK_OK(brim_device_get(NULL, "cpu", &cpu));
    CHECK_ERROR(brim_kernel_create(cpu, SET, "set", NULL, &kernel), BRIM_ERROR_UNSUPPORTED, "sim");
}

/* The macros have names that the prelude uses too. */
static void a_changed_definition_is_compiled_again(void) {
    const char *source =
        "\xef\xbb\xbf#define value 100\r\n#define type 1000\r\n"
        "namespace mine { template <int K, class U> __global__ void f(U *out) {\r\n"
        "    *out = (T)RANK + K + value * ONE; } } // no line end \\";
    const char *options[] = {"-DT=int", "-DRANK=2", "-DONE", NULL};
    CHECK_EQUAL(result_of(source, "mine::f<30>", options), 132);
    options[1] = "--define-macro=RANK=3";
    CHECK_EQUAL(result_of(source, "mine::f<30>", options), 133);
}

static void a_changed_header_is_compiled_again(void) {
    char header[64], option[64];
    const char *folder = fixture_empty_cache();
    snprintf(header, sizeof header, "%s/answer.h", folder);
    snprintf(option, sizeof option, "-I%s", folder);
    for (int answer = 1; answer <= 2; answer++) {
        FILE *file = fopen(header, "w");
        CHECK(file && fprintf(file, "#define ANSWER %d\n", answer) > 0 && fclose(file) == 0);
        CHECK_EQUAL(result_of("#  include \"answer.h\"\n__global__ void f(int *x) { *x = ANSWER; }",
                              "f", (const char *[]){option, NULL}),
                    answer);
    }
    fixture_remove_cache();
}

static void parameters_names_are_read_or_left_out(void) {
    const struct {
        const char *source, *names;
    } cases[] = {
        {"__global__ void f() {}", ""},
        {"__global__ void f(void) {}", ""},
        {"__global__ void f(void *p, unsigned long long, const T *, a::b, unsigned n) {}",
         "p,,,,n,"},
        {"__global__ void f(brim_view<T, 2> v, int x[N], /* y, */ int z = g(a, b)) {}", "v,x,z,"},
        {"__global__ void f(int old); __global__ void __launch_bounds__(f) f(int a) {}", "a,"},
        {"void f(int host) {} \"__global__ f(int s) {\" __global__ void ff(int b) {}", NULL},
        {"__global__ void f(int a) {} __global__ void f(float b) {}", NULL},
        {"__global__ void f(int a, /* cut short", NULL},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        declaration found;
        declaration_find(cases[i].source, "space::f<int, 2>", &found);
        CHECK_EQUAL(found.count < 0, cases[i].names == NULL);
        char names[64] = "", *end = names;
        for (int j = 0; j < found.count; j++)
            end += sprintf(end, "%.*s,", found.parameters[j].name.length,
                           found.parameters[j].name.start);
        if (cases[i].names && strcmp(names, cases[i].names) != 0)
            FAIL("%s has the names %s", cases[i].source, names);
    }
}

TEST_MAIN(TEST_CASE(a_compile_error_has_the_users_file_and_line),
          TEST_CASE(a_signature_is_held_against_the_kernel), TEST_CASE(names_and_options_stay_text),
          TEST_CASE(a_changed_definition_is_compiled_again),
          TEST_CASE(a_changed_header_is_compiled_again),
          TEST_CASE(parameters_names_are_read_or_left_out))
