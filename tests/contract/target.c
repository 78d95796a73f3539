#include "contract/target.h"

#include "contract/planner.h"
#include "elements.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

brim_device *target_device(void) {
    brim_device *device;
    CHECK_OK(brim_device_get(NULL, test_device_name(), &device));
    return device;
}

bool target_is(const char *name) {
    return strcmp(test_device_name(), name) == 0;
}

const char *target_strategy(int index) {
    return index < 0 ? NULL : planner_strategy_name(target_device(), index);
}

int target_strategy_count(void) {
    int count = 0;
    while (target_strategy(count))
        count++;
    return count;
}

brim_plan_options target_options(int index) {
    return (brim_plan_options){.size = sizeof(brim_plan_options),
                               .device = target_device(),
                               .strategy = target_strategy(index)};
}

bool served(brim_status status, int strategy_index) {
    const char *name = target_strategy(strategy_index);
    if (status == BRIM_ERROR_UNSUPPORTED && name && strcmp(name, "plain") != 0)
        return false;
    if (status != BRIM_OK)
        FAIL("with strategy %s: %s", name ? name : "(default)", brim_last_error());
    return true;
}

void target_copy(void *to, const void *from, size_t bytes) {
    brim_stream *stream = brim_stream_default(target_device());
    CHECK_OK(brim_copy(to, from, bytes, stream));
    CHECK_OK(brim_stream_synchronize(stream));
}

void *target_alloc(const void *contents, size_t bytes) {
    void *pointer;
    CHECK_OK(brim_alloc(brim_device_pool(target_device()), bytes, NULL, &pointer));
    if (contents)
        target_copy(pointer, contents, bytes);
    return pointer;
}

void target_free(void *pointer) {
    CHECK_OK(brim_free(brim_device_pool(target_device()), pointer, NULL));
}

static int64_t count_elements(brim_layout layout) {
    int64_t count = 1;
    for (int mode = 0; mode < layout.rank; mode++)
        count *= layout.extents[mode];
    return count;
}

brim_tensor target_series(brim_layout layout, double first, double rise) {
    int64_t count = count_elements(layout);
    size_t bytes = (count + 1) * brim_type_size(layout.type); /* never empty */
    void *values = malloc(bytes);
    CHECK(values != NULL);
    memset(values, 0xff, bytes); /* NaN in every type */
    for (int64_t i = 0; i < count && !isnan(first); i++)
        element_store(layout.type, values, i, (brim_scalar){first + (double)i * rise, 0});
    brim_tensor made = {layout, {.pointer = target_alloc(values, bytes)}};
    free(values);
    return made;
}

void check_holds(const char *file, int line, brim_tensor tensor, const double *values) {
    int64_t count = count_elements(tensor.layout);
    size_t size = brim_type_size(tensor.layout.type);
    void *fetched = calloc(count + 1, size);
    CHECK(fetched != NULL);
    target_copy(fetched, tensor.data.pointer, count * size);
    for (int64_t i = 0; i < count; i++) {
        brim_scalar value = element_load(tensor.layout.type, fetched, i);
        if (value.real != values[i] || value.imag != 0)
            check_fail(file, line, "element %lld is %.17g%+.17gi, not %.17g", (long long)i,
                       value.real, value.imag, values[i]);
    }
    free(fetched);
}
