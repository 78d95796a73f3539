// What the allocator's hooks need of PyTorch's C++, which has no stable ABI. So this is compiled on
// first use, against the installed PyTorch. It needs no CUDA header.
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/Exception.h>

// PyTorch does not check for a null pointer: only an exception tells it of a failure.
extern "C" void brim_shim_throw(bool out_of_memory, const char *message) {
    // Libraries that retry with a smaller batch look for these words.
    TORCH_CHECK_WITH(OutOfMemoryError, !out_of_memory, "CUDA out of memory. ", message);
    TORCH_CHECK(false, message);
}

extern "C" void brim_shim_warn(const char *message) noexcept {
    TORCH_WARN("Brim met an error on freeing a tensor: ", message);
}

// 0 for the default stream, and where PyTorch cannot tell.
extern "C" int64_t brim_shim_current_stream_id(int device) noexcept {
    try {
        c10::Device gpu(c10::kCUDA, static_cast<c10::DeviceIndex>(device));
        return c10::impl::getDeviceGuardImpl(c10::kCUDA)->getStream(gpu).id();
    } catch (const c10::Error &) {
        return 0;
    }
}
