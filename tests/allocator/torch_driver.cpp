// Lets PyTorch call the allocator's hooks with no GPU: they stand in for its CPU allocator, and its
// current CUDA stream is whatever the test says.
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/FakeGuardImpl.h>

#include <stdexcept>

namespace {

void *(*alloc_hook)(size_t, int, void *);
void (*free_hook)(void *, size_t, int, void *);
int current_device;
void *current_stream;

struct Allocation {
    void *pointer, *stream;
    size_t size;
    int device;
};

void release(void *context) {
    std::unique_ptr<Allocation> given(static_cast<Allocation *>(context));
    free_hook(given->pointer, given->size, given->device, given->stream);
}

struct HookAllocator final : c10::Allocator {
    c10::DataPtr allocate(size_t size) override {
        void *pointer = alloc_hook(size, current_device, current_stream);
        return {pointer, new Allocation{pointer, current_stream, size, current_device}, release,
                c10::Device(c10::kCPU)};
    }
    void copy_data(void *, const void *, size_t) const override {
        throw std::logic_error("the host cannot read a simulated GPU's memory");
    }
} allocator;

c10::impl::FakeGuardImpl<c10::kCUDA> streams;

} // namespace

extern "C" void attach(decltype(alloc_hook) alloc, decltype(free_hook) free) {
    alloc_hook = alloc;
    free_hook = free;
    c10::SetCPUAllocator(&allocator, UINT8_MAX);
    c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, &streams);
}

extern "C" void make_current(int device, void *stream, int64_t id) {
    current_device = device;
    current_stream = stream;
    c10::Device gpu(c10::kCUDA, static_cast<c10::DeviceIndex>(device));
    streams.exchangeStream(c10::Stream(c10::Stream::UNSAFE, gpu, id));
}

extern "C" const char *call_catching(void (*hook)(void *, void *), void *first, void *second) {
    static std::string message;
    try {
        hook(first, second);
        return nullptr;
    } catch (const c10::Error &error) {
        return (message = error.what_without_backtrace()).c_str();
    }
}
