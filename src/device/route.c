#include "device/route.h"

_Thread_local work_route thread_route;

void route_note_gpu(const brim_device *gpu) {
    const brim_stream *routed = thread_route.stream;
    for (int kind = 0; kind < PLATFORM_COUNT && routed && routed->device->set == gpu->set; kind++)
        if (gpu->platform == platform_get(kind))
            thread_route.used_gpus[kind] |= route_bit(gpu);
}
