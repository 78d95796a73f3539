#include "kernel/builtin.h"

#include "base/error.h"
#include "kernel/cache.h"
#include "kernel/launch/launch.h"

#include <stdlib.h>

static void append_kernel(text *out, const char *source, const char *entry) {
    text_append_string(out, source);
    text_append(out, "\nusing brim_kernel_type = decltype(&%s);\n", entry);
    signature_append_table(out);
}

brim_status builtin_kernel_text(const char *source, const char *entry, char **whole) {
    text out = {0};
    append_kernel(&out, source, entry);
    return text_finish(&out, whole);
}

brim_status builtin_kernel_get(brim_device *device, const char *source, const char *entry,
                               kernel_function **function) {
    kernel_key key = {source, entry};
    TRY(kernel_cache_find(device, &key, function));
    if (*function)
        return BRIM_OK;
    char *whole;
    TRY(builtin_kernel_text(source, entry, &whole));
    kernel_recipe recipe = {.title = entry, .text = whole, .entry = entry};
    brim_status status = kernel_cache_add(device, &key, &recipe, function);
    free(whole);
    if (status == BRIM_OK)
        (*function)->is_kept = true;
    return status;
}

brim_status builtin_kernel_hold(brim_device *device, const char *definitions, const char *source,
                                const char *entry, kernel_function **function) {
    text out = {0};
    char *whole;
    text_append(&out, "%s\n", definitions);
    append_kernel(&out, source, entry);
    TRY(text_finish(&out, &whole));
    kernel_key key = {source, whole};
    brim_status status = kernel_cache_find(device, &key, function);
    if (status == BRIM_OK && !*function)
        status = kernel_cache_add(device, &key,
                                  &(kernel_recipe){.title = entry, .text = whole, .entry = entry},
                                  function);
    free(whole);
    return status;
}

brim_status builtin_kernel_launch(kernel_function *function, int64_t blocks, int threads,
                                  size_t shared_bytes, const void *parameters,
                                  size_t parameter_bytes, brim_stream *stream) {
    if (function->parameter_count != 1 || function->parameters[0].kind != KIND_STRUCT ||
        function->parameters[0].amount != parameter_bytes)
        return fail(BRIM_ERROR_ARGUMENT, "%s does not take one struct of %zu bytes",
                    function->title, parameter_bytes);
    brim_launch_config config = {{1, {blocks}}, {1, {threads}}, shared_bytes};
    TRY(launch_function(function, &config, (void *[]){(void *)parameters}, stream));
    /* A captured launch keeps its function, so this never waits during the stream's capture. */
    return function->is_kept ? BRIM_OK : kernel_cache_trim(function->device);
}
