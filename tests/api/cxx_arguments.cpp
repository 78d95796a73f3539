// Each kind of C++ value reaches a kernel as the parameter of its type, and no other.
#include <brim.h>
#include <cstdio>
#include <cstdlib>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (std::printf("%s: %s\n", #condition, brim_last_error()), std::exit(1)))

enum class side : short { left = -3 };
struct pair {
    int first, second;
};

static_assert(brim::sized<brim_plan_options>().size == sizeof(brim_plan_options));
static_assert(brim::sized<brim_run_options>().stream == nullptr);

static const char SOURCE[] = R"(
struct pair { int first, second; };
__global__ void total(bool a, uint8_t b, int16_t c, unsigned d, int64_t e, float f, brim_c128 g,
                      pair h, const int *i, brim_view<double, 0> sum) {
    if (brim_thread_index() == 0) *sum.data = a + b + c + (double)d + e + f + g.imag + h.second + *i;
})";

int main() {
    brim_device *device;
    brim_kernel *kernel;
    int *seven, value = 7;
    double sum = 0;
    brim_tensor tensor{{BRIM_F64, 0, nullptr, nullptr}, {}};
    REQUIRE(!brim_device_get(nullptr, "sim", &device));
    REQUIRE(!brim_kernel_create(device, SOURCE, "total", nullptr, &kernel));
    REQUIRE(!brim_alloc(brim_device_pool(device), sizeof value, nullptr, (void **)&seven));
    REQUIRE(!brim_fill(seven, 1, &value, sizeof value, brim_stream_default(device)));
    REQUIRE(!brim_buffer_wrap(nullptr, &sum, sizeof sum, &tensor.data.buffer));
    auto launch_with = [&](auto real) {
        return brim::launch(kernel, {{1, {1}}, {1, {1}}, 0}, nullptr, true, uint8_t{200},
                            side::left, 1000u, BRIM_VALUE(20000LL), real,
                            std::complex<double>(9, 300000), pair{9, 4000000}, BRIM_POINTER(seven),
                            tensor);
    };
    REQUIRE(launch_with(0.5) == BRIM_ERROR_ARGUMENT);
    REQUIRE(launch_with(0.5f) == BRIM_OK);
    REQUIRE(!brim_buffer_destroy(tensor.data.buffer));
    std::printf("%.1f\n", sum);
}
