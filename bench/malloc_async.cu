// The passes of `brim replay`, against cudaMallocAsync. It needs the CUDA toolkit:
//     nvcc -O2 bench/malloc_async.cu -o malloc_async && ./malloc_async TRACE...
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <vector>

struct step {
    bool frees;
    size_t slot, bytes;
};

static void require(bool ok, const char *why) {
    if (!ok) {
        fprintf(stderr, "%s\n", why);
        exit(1);
    }
}

static void check(cudaError_t error) {
    require(error == cudaSuccess, error ? cudaGetErrorString(error) : "");
}

static std::vector<step> read_trace(const char *path) {
    std::ifstream file(path);
    std::vector<step> steps;
    std::map<uint64_t, size_t> live;
    char kind;
    for (uint64_t id, bytes; file >> kind >> id;) {
        if (kind == 'a' && file >> bytes) {
            live[id] = steps.size();
            steps.push_back({false, steps.size(), bytes});
        } else {
            require(kind == 'f' && live.count(id),
                    "a line is neither `a ID BYTES` nor `f LIVE_ID`");
            steps.push_back({true, live[id], 0});
            live.erase(id);
        }
    }
    require(file.eof() && !steps.empty(), "a trace cannot be read");
    for (auto [id, slot] : live)
        steps.push_back({true, slot, 0});
    return steps;
}

static double time_pass(const std::vector<step> &steps, cudaMemPool_t pool) {
    std::vector<void *> pointers(steps.size());
    auto start = std::chrono::steady_clock::now();
    for (const step &next : steps)
        check(next.frees ? cudaFreeAsync(pointers[next.slot], 0)
                         : cudaMallocFromPoolAsync(&pointers[next.slot], next.bytes, pool, 0));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int main(int argc, char **argv) {
    check(cudaFree(nullptr));
    puts("trace\tpeak_live\tpeak_reserved\tfirst_ms\twarm_ns");
    for (int i = 1; i < argc; i++) {
        std::vector<step> steps = read_trace(argv[i]);
        cudaMemPoolProps properties = {};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        cudaMemPool_t pool;
        size_t keep_all = SIZE_MAX, live, reserved;
        check(cudaMemPoolCreate(&pool, &properties));
        check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
        double seconds[4];
        for (double &pass : seconds)
            pass = time_pass(steps, pool);
        check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &live));
        check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &reserved));
        printf("%s\t%zu\t%zu\t%.3f\t%.1f\n", argv[i], live, reserved, 1e3 * seconds[0],
               1e9 * std::min(seconds[2], seconds[3]) / steps.size());
        check(cudaDeviceSynchronize());
        check(cudaMemPoolTrimTo(pool, 0));
        check(cudaMemPoolDestroy(pool));
    }
}
