// A kernel launched from C++17, on a GPU (`axpy cuda`) or on the simulator (`axpy sim`).
#include <brim.h>
#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <vector>

static const char SOURCE[] = R"(
template <class T> __global__ void axpy(int64_t n, T a, const T *x, T *y) {
    int64_t i = brim_thread_index();
    if (i < n) y[i] += a * x[i];
})";

static void check(brim_status status) {
    if (status != BRIM_OK)
        throw std::runtime_error(brim_last_error());
}

// The end of the scope brings y back to its vector.
static void axpy(const char *device, float a, std::vector<float> &x, std::vector<float> &y) {
    auto options = brim::sized<brim_scope_options>();
    options.device = device;
    brim_scope *scope;
    brim_kernel *kernel;
    brim_buffer from, to;
    check(brim_scope_begin(&options, &scope));
    check(brim_kernel_create(brim_scope_device(scope), SOURCE, "axpy", nullptr, &kernel));
    check(brim_buffer_wrap(nullptr, x.data(), x.size() * sizeof(float), &from));
    check(brim_buffer_wrap(nullptr, y.data(), y.size() * sizeof(float), &to));
    check(brim_scope_output(scope, to));

    auto n = int64_t(x.size());
    brim_status launched = brim::forall(kernel, n, nullptr, n, a, brim::buffer<const float>(from),
                                        brim::buffer<float>(to));
    check(brim_scope_end(scope, launched));
    check(brim_buffer_destroy(from));
    check(brim_buffer_destroy(to));
    check(brim_kernel_destroy(kernel));
}

int main(int argc, char **argv) try {
    std::vector<float> x(1000), y(1000, 1);
    std::iota(x.begin(), x.end(), 0.0f);
    axpy(argc > 1 ? argv[1] : nullptr, 2, x, y);
    std::printf("the sum is %.0f\n", std::accumulate(y.begin(), y.end(), 0.0));
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
