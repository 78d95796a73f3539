/* A user's kernel: its source, and a loaded function for each set of argument types it has met. */
#include "base/error.h"
#include "base/memory.h"
#include "device/device_set.h"
#include "device/route.h"
#include "kernel/cache.h"
#include "kernel/launch/arguments.h"
#include "kernel/launch/buffer_arguments.h"
#include "kernel/launch/launch.h"
#include "kernel/source/source.h"
#include "timing/timing.h"

#include <inttypes.h>
#include <string.h>

typedef struct variant {
    struct variant *next;
    kernel_function *function;
    int count;
    kernel_parameter arguments[];
} variant;

struct brim_kernel {
    brim_device *device;
    kernel_function *declared;   /* NULL for a generic kernel */
    _Atomic(variant *) variants; /* only grows, so a launch reads it with no lock */
    pthread_mutex_t lock;        /* held while specialising */
    device_ranges accessible;
    kernel_source source;
};

/* Frees the recipe's text. */
static brim_status get_function(brim_device *device, kernel_recipe *recipe,
                                kernel_function **function) {
    char *key_text = NULL;
    *function = NULL;
    brim_status status = kernel_recipe_key(recipe, &key_text);
    kernel_key key = {NULL, key_text};
    if (status == BRIM_OK && !recipe->includes_files)
        status = kernel_cache_find(device, &key, function);
    if (status == BRIM_OK && !*function)
        status = kernel_cache_add(device, &key, recipe, function);
    free(key_text);
    free((char *)recipe->text);
    return status;
}

static brim_status compile_declared(brim_kernel *kernel) {
    kernel_recipe recipe;
    TRY(kernel_source_declared(&kernel->source, &recipe));
    return get_function(kernel->device, &recipe, &kernel->declared);
}

brim_status brim_kernel_create(brim_device *device, const char *source, const char *name,
                               const brim_kernel_options *options, brim_kernel **kernel) {
    if (!device || !source || !name)
        return fail(BRIM_ERROR_ARGUMENT, "the kernel's %s is null",
                    !device   ? "device"
                    : !source ? "source"
                              : "name");
    if (!kernel)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the kernel is null");
    if (!device_is_gpu(device))
        return fail(BRIM_ERROR_UNSUPPORTED,
                    "the cpu does not run CUDA kernels; without a GPU, use the device \"sim\"");
    TRY(device_usable(device));
    brim_kernel *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->device = device;
    device_set_retain(device->set);
    pthread_mutex_init(&made->lock, NULL);
    brim_status status = kernel_source_read(source, name, options, &made->source);
    if (status == BRIM_OK && made->source.signature)
        status = compile_declared(made);
    if (status == BRIM_OK)
        *kernel = made;
    else
        CLEAN_UP(status, brim_kernel_destroy(made));
    return status;
}

brim_status brim_kernel_destroy(brim_kernel *kernel) {
    if (!kernel)
        return BRIM_OK;
    /* A device that has closed has unloaded every function. */
    bool has_functions = !kernel->device->is_closed;
    brim_status status =
        kernel->declared && has_functions ? kernel_cache_release(kernel->declared) : BRIM_OK;
    for (variant *each = kernel->variants, *next; each; each = next) {
        next = each->next;
        if (has_functions)
            CLEAN_UP(status, kernel_cache_release(each->function));
        free(each);
    }
    if (has_functions)
        CLEAN_UP(status, kernel_cache_trim(kernel->device));
    kernel_source_free(&kernel->source);
    pthread_mutex_destroy(&kernel->lock);
    CLEAN_UP(status, device_set_release(kernel->device->set));
    free(kernel);
    return status;
}

static bool is_stand_in(const kernel_function *function) {
    return function->parameter_count == 1 && function->parameters[0].kind == KIND_NO_MATCH;
}

/* The element type of the first pointer or tensor, or else the type of the first number. */
static int leading_type(const argument_list *list) {
    for (int i = 0; i < list->count; i++)
        if (list->types[i].kind != KIND_VALUE && list->types[i].type != BRIM_ARG_OPAQUE)
            return list->types[i].type;
    return list->count ? list->types[0].type : BRIM_ARG_OPAQUE;
}

/* Compares the arguments with the specialisation that was most likely meant, to name the one at
 * fault. That is only a guess, so it is never launched. */
static bool blame_one_argument(brim_kernel *kernel, const argument_list *list) {
    int type = leading_type(list);
    kernel_recipe recipe;
    kernel_function *likely;
    if (type == BRIM_ARG_OPAQUE || strchr(kernel->source.name, '<') ||
        kernel_source_instance(&kernel->source, type, &recipe) != BRIM_OK ||
        get_function(kernel->device, &recipe, &likely) != BRIM_OK)
        return false;
    brim_status status = is_stand_in(likely) ? BRIM_OK : arguments_match(list, likely);
    bool blamed = status != BRIM_OK;
    if (blamed)
        error_set("%s (as %s<%s>; no specialisation takes these arguments)", brim_last_error(),
                  list->title, arg_type_name(type));
    CLEAN_UP(status, kernel_cache_release(likely));
    return blamed;
}

static brim_status explain_no_match(brim_kernel *kernel, const argument_list *list) {
    if (blame_one_argument(kernel, list))
        return BRIM_ERROR_ARGUMENT;
    text out = {0};
    char *types;
    for (int i = 0; i < list->count; i++)
        text_append(&out, "; %s is %s",
                    declaration_label(list->declared, i, list->count).characters,
                    parameter_phrase(list->types[i]).characters);
    TRY(text_finish(&out, &types));
    (void)fail(BRIM_ERROR_ARGUMENT,
               "no specialisation of %s was found for these %d arguments%s. Types must agree "
               "exactly. A template that takes a struct, or hides many types behind aliases or "
               "macros, needs a signature",
               list->title, list->count, types);
    free(types);
    return BRIM_ERROR_ARGUMENT;
}

static kernel_function *find_variant(brim_kernel *kernel, const argument_list *list) {
    for (variant *each = kernel->variants; each; each = each->next)
        if (each->count == list->count &&
            memcmp(each->arguments, list->types, (size_t)list->count * sizeof *list->types) == 0)
            return each->function;
    return NULL;
}

/* With the lock held. */
static brim_status add_variant(brim_kernel *kernel, const argument_list *list,
                               kernel_function **function) {
    size_t bytes = (size_t)list->count * sizeof *list->types;
    variant *made = host_calloc(1, sizeof *made + bytes);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    kernel_recipe recipe;
    brim_status status =
        kernel_source_specialised(&kernel->source, list->types, list->count, &recipe);
    if (status == BRIM_OK)
        status = get_function(kernel->device, &recipe, function);
    if (status != BRIM_OK) {
        free(made);
        return status;
    }
    *made = (variant){kernel->variants, *function, list->count};
    memcpy(made->arguments, list->types, bytes);
    kernel->variants = made;
    return BRIM_OK;
}

static brim_status choose_function(brim_kernel *kernel, const argument_list *list,
                                   kernel_function **function) {
    *function = kernel->declared ? kernel->declared : find_variant(kernel, list);
    if (!*function) {
        pthread_mutex_lock(&kernel->lock);
        *function = find_variant(kernel, list);
        brim_status status = *function ? BRIM_OK : add_variant(kernel, list, function);
        pthread_mutex_unlock(&kernel->lock);
        TRY(status);
    }
    return is_stand_in(*function) ? explain_no_match(kernel, list)
                                  : arguments_match(list, *function);
}

/* With the context current. A null `config` asks for n threads. */
static brim_status queue(brim_kernel *kernel, kernel_function *function,
                         const brim_launch_config *config, int64_t n, argument_list *list,
                         brim_stream *stream) {
    brim_launch_config sized;
    if (!config)
        TRY(launch_config_for_all(function, n, &sized));
    TRY(arguments_check_pointers(list, kernel->device, &kernel->accessible));
    bool must_wait;
    TRY(arguments_check_access(list, function, &must_wait));
    route_note_use(stream);
    timing_span *span;
    TRY(timing_begin(stream, &span));
    brim_status status =
        launch_function(function, config ? config : &sized, list->addresses, stream);
    TRY(TIMING_END(span, status, "kernel %s", list->title));
    error_set_status(BRIM_OK);
    return must_wait ? stream_synchronize_unless_captured(stream) : BRIM_OK;
}

typedef struct launch_call {
    brim_kernel *kernel;
    const brim_launch_config *config;
    int64_t n;
    brim_stream *stream;
} launch_call;

static brim_status launch_on_pointers(const void *data, const brim_arg *args, int arg_count) {
    const launch_call *call = data;
    brim_kernel *kernel = call->kernel;
    /* Set by field, since an initialiser would clear its kilobytes. */
    argument_list list;
    list.title = kernel->source.name;
    list.declared = &kernel->source.declared;
    list.args = args;
    list.count = arg_count;
    TRY(arguments_read(&list));
    kernel_function *function;
    TRY(choose_function(kernel, &list, &function));
    if (!call->config && call->n == 0)
        return BRIM_OK;
    CUcontext previous;
    TRY(device_enter(kernel->device, &previous));
    return device_leave(kernel->device, previous,
                        queue(kernel, function, call->config, call->n, &list, call->stream));
}

static brim_status launch(brim_kernel *kernel, const brim_launch_config *config, int64_t n,
                          const brim_arg *args, int arg_count, brim_stream *stream) {
    brim_device *device = kernel->device;
    TRY(device_usable(device));
    if (!stream)
        stream = route_stream_on(device);
    if (stream->device->context != device->context)
        return fail(BRIM_ERROR_ARGUMENT, "%s was made for %s, but the stream is on %s",
                    kernel->source.name, device->name, stream->device->name);
    launch_call call = {kernel, config, n, stream};
    if (!arguments_have_buffers(args, arg_count))
        return launch_on_pointers(&call, args, arg_count);
    return arguments_with_buffers(&(buffer_launch){.title = kernel->source.name,
                                                   .declared = &kernel->source.declared,
                                                   .args = args,
                                                   .count = arg_count,
                                                   .stream = stream,
                                                   .runs_nothing = !config && n == 0,
                                                   .launch = launch_on_pointers,
                                                   .data = &call});
}

brim_status brim_launch(brim_kernel *kernel, const brim_launch_config *config, int arg_count,
                        const brim_arg *args, brim_stream *stream) {
    if (!kernel)
        return fail(BRIM_ERROR_ARGUMENT, "the kernel to launch is null");
    TRY(launch_require_config(kernel->source.name, config));
    return launch(kernel, config, 0, args, arg_count, stream);
}

brim_status brim_forall(brim_kernel *kernel, int64_t n, int arg_count, const brim_arg *args,
                        brim_stream *stream) {
    if (!kernel)
        return fail(BRIM_ERROR_ARGUMENT, "the kernel to launch is null");
    if (n < 0)
        return fail(BRIM_ERROR_LAUNCH, "%s: n is %" PRId64 ", and must not be negative",
                    kernel->source.name, n);
    return launch(kernel, NULL, n, args, arg_count, stream);
}
