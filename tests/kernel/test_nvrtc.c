/* The real NVRTC, which needs no GPU, on all the source that Brim writes around a user's. */
#include "fixture.h"

#include "device/loader/platform.h"
#include "kernel/source/source.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const char SOURCE[] = DEFINE_CONSTANT
    "template <class T, int RANK>\n"
    "__global__ void all(long long n, T a, const T *__restrict__ x, brim_view<T, RANK> y) {\n"
    "    CONSTANT float infinity = INFINITY;\n"
    "    brim_c64 z = {brim_f16(a * x[n]), brim_bf16(a)};\n"
    "    y[brim_thread_index()] = (z / conj(z)).real + infinity + NAN + y.size() + y(1, 2);\n"
    "}\n";

static const kernel_parameter ARGUMENTS[] = {{KIND_VALUE, false, BRIM_ARG_I64, 0},
                                             {KIND_VALUE, false, BRIM_ARG_F32, 0},
                                             {KIND_POINTER, false, BRIM_ARG_F32, 4},
                                             {KIND_TENSOR, false, BRIM_ARG_F32, 2}};

static const cuda_compiler *load_nvrtc(void) {
    const cuda_compiler *compiler;
    brim_status status = platform_compiler(platform_get(PLATFORM_CUDA), &compiler);
    if (status != BRIM_OK && !dlopen("libnvrtc.so.13", RTLD_NOW) &&
        !dlopen("libnvrtc.so.12", RTLD_NOW))
        test_skip("NVRTC is not installed");
    CHECK_OK(status);
    return compiler;
}

/* Without `arguments` the signature is used. The caller frees *parameters after a success. */
static brim_status compile(const char *user_text, brim_kernel_options options,
                           const kernel_parameter *arguments, int *count, int architecture,
                           kernel_parameter **parameters) {
    static kernel_source source;
    kernel_recipe recipe;
    compile_result code;
    bool from_disk;
    options.size = sizeof options;
    setenv("BRIM_CACHE_LIMIT", "0", 1);
    CHECK_OK(kernel_source_read(user_text, "all", &options, &source));
    CHECK_OK(arguments ? kernel_source_specialised(&source, arguments, *count, &recipe)
                       : kernel_source_declared(&source, &recipe));
    brim_status status = kernel_compile(load_nvrtc(), architecture, &recipe, &code, &from_disk);
    if (status == BRIM_OK) {
        if (code.log)
            FAIL("NVRTC warns: %s", code.log);
        CHECK(memcmp(code.image, "\177ELF", 4) == 0);
        CHECK(memmem(code.image, code.image_size, code.symbol, strlen(code.symbol)));
        CHECK_OK(signature_read(code.image, code.image_size, parameters, count));
        compile_result_free(&code);
    }
    free((char *)recipe.text);
    kernel_source_free(&source);
    return status;
}

static void expect_all(brim_kernel_options options, int architecture) {
    kernel_parameter *parameters;
    int count = 4;
    CHECK_OK(compile(SOURCE, options, options.signature ? NULL : ARGUMENTS, &count, architecture,
                     &parameters));
    CHECK(parameters[2].is_const);
    parameters[2].is_const = false; /* which arguments never are */
    CHECK(count == 4 && memcmp(parameters, ARGUMENTS, sizeof ARGUMENTS) == 0);
    free(parameters);
}

static void a_cubin_tells_its_parameters_with_no_driver(void) {
    expect_all((brim_kernel_options){0}, 75);
    expect_all((brim_kernel_options){.signature = "long long, float, const float *, "
                                                  "brim_view<float, 2>"},
               80);
    const char *options[] = {"--use_fast_math", "-lineinfo", "-std=c++20", NULL};
    expect_all((brim_kernel_options){.compiler_options = options}, 90);
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
}

static void a_failed_search_gives_the_stand_in(void) {
    kernel_parameter *parameters;
    int count = 3;
    CHECK_OK(compile(SOURCE, (brim_kernel_options){0}, ARGUMENTS, &count, 90, &parameters));
    CHECK(count == 1 && parameters[0].kind == KIND_NO_MATCH);
    free(parameters);
}

/* The aliases hide how the first parameters are spelt, so that every mix of those is tried. */
static void a_template_with_many_parameters_is_found(void) {
    enum { HIDDEN = 6, COUNT = 60 };
    const char *spellings[] = {"const T *a",
                               "T *const b",
                               "T const c",
                               "unsigned long long *d",
                               "brim_view<const T, 2> e",
                               "const brim_view<T, 2> f",
                               "const T g[]",
                               "long long h"};
    const kernel_parameter wide = {KIND_POINTER, false, BRIM_ARG_U64, 8};
    const kernel_parameter types[] = {ARGUMENTS[2], ARGUMENTS[2], ARGUMENTS[1], wide,
                                      ARGUMENTS[3], ARGUMENTS[3], ARGUMENTS[2], ARGUMENTS[0]};
    kernel_parameter arguments[COUNT], *parameters;
    int count = COUNT;
    text out = {0};
    char *source;
    text_append(&out, "template <class T> using input = const T *;\n"
                      "template <class T> __global__ void all(");
    for (int i = 0; i < count; i++) {
        const char *spelling = i < HIDDEN ? "input<T> x" : spellings[i % 8];
        int stem = (int)strcspn(spelling, "[");
        text_append(&out, "%.*s%d%s%s", stem, spelling, i, spelling + stem,
                    i + 1 < count ? ", " : ") {}");
        arguments[i] = types[i < HIDDEN ? 0 : i % 8];
    }
    CHECK_OK(text_finish(&out, &source));
    CHECK_OK(compile(source, (brim_kernel_options){0}, arguments, &count, 90, &parameters));
    for (int i = 0; i < COUNT; i++)
        arguments[i].is_const = i < HIDDEN || i % 8 == 0 || i % 8 == 4 || i % 8 == 6;
    CHECK(count == COUNT && memcmp(parameters, arguments, sizeof arguments) == 0);
    free(parameters);
    free(source);
}

static void errors_carry_the_log(void) {
    kernel_parameter *parameters;
    int count;
    brim_kernel_options options = {.signature = "int n, double a", .file_name = "a \"b\"\\c.cu"};
    CHECK_ERROR(compile("\r\n__global__ void all(int n, double a) { oops; }", options, NULL, &count,
                        90, &parameters),
                BRIM_ERROR_COMPILE, "a \"b\"\\c.cu(2)", "oops");
    CHECK_ERROR(
        compile("__global__ void all(int, float) {}", options, NULL, &count, 90, &parameters),
        BRIM_ERROR_COMPILE, "argument 2 (a) has one type", "1 error");
    CHECK_ERROR(compile(SOURCE, options, NULL, &count, 90, &parameters), BRIM_ERROR_COMPILE,
                "can be specialised to", "1 error");
    options.compiler_options = (const char *[]){"--no-such-option", NULL};
    CHECK_ERROR(compile(SOURCE, options, NULL, &count, 90, &parameters), BRIM_ERROR_COMPILE,
                "--no-such-option");
}

TEST_MAIN(TEST_CASE(a_cubin_tells_its_parameters_with_no_driver),
          TEST_CASE(a_failed_search_gives_the_stand_in),
          TEST_CASE(a_template_with_many_parameters_is_found), TEST_CASE(errors_carry_the_log))
