#include "fixture.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

brim_device *fixture_device(void) {
    brim_device *device;
    CHECK_OK(brim_device_get(NULL, test_device_name(), &device));
    return device;
}

brim_kernel *fixture_kernel(const char *source, const char *name, const char *signature) {
    brim_kernel_options options = {sizeof options, .signature = signature};
    brim_kernel *kernel;
    CHECK_OK(brim_kernel_create(fixture_device(), source, name, &options, &kernel));
    return kernel;
}

void *fixture_upload(const void *values, size_t bytes) {
    brim_device *device = fixture_device();
    void *on_device;
    CHECK_OK(brim_alloc(brim_device_pool(device), bytes, NULL, &on_device));
    CHECK_OK(brim_copy(on_device, values, bytes, brim_stream_default(device)));
    CHECK_OK(brim_device_synchronize(device));
    return on_device;
}

void fixture_download(void *values, void *on_device, size_t bytes) {
    brim_device *device = fixture_device();
    CHECK_OK(brim_device_synchronize(device));
    CHECK_OK(brim_copy(values, on_device, bytes, brim_stream_default(device)));
    CHECK_OK(brim_device_synchronize(device));
    CHECK_OK(brim_free(brim_device_pool(device), on_device, NULL));
}

static char cache_folder[32];

const char *fixture_empty_cache(void) {
    snprintf(cache_folder, sizeof cache_folder, "/tmp/brim-test-XXXXXX");
    CHECK(mkdtemp(cache_folder));
    setenv("BRIM_CACHE_DIR", cache_folder, 1);
    return cache_folder;
}

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

void fixture_remove_cache(void) {
    CHECK_EQUAL(nftw(cache_folder, remove_file, 8, FTW_DEPTH | FTW_PHYS), 0);
}
