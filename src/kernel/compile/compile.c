#include "kernel/compile/compile.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "kernel/compile/disk_cache.h"

#include <string.h>

extern const char kernel_prelude[];

static const char DEFAULT_DIALECT[] = "--std=c++17";

static int count_options(const kernel_recipe *recipe) {
    int count = 0;
    while (recipe->options && recipe->options[count])
        count++;
    return count;
}

static void append_key(text *key, const kernel_recipe *recipe) {
    for (int i = 0, count = count_options(recipe); i < count; i++)
        text_append(key, "option %zu %s\n", strlen(recipe->options[i]), recipe->options[i]);
    text_append(key, "entry %s\n%s", recipe->entry, recipe->text);
}

brim_status kernel_recipe_key(const kernel_recipe *recipe, char **key) {
    text out = {0};
    append_key(&out, recipe);
    return text_finish(&out, key);
}

void compile_result_free(compile_result *code) {
    free(code->image);
    free(code->symbol);
    free(code->log);
    *code = (compile_result){0};
}

static brim_status run_compiler(const cuda_compiler *compiler, compile_request request,
                                const kernel_recipe *recipe, compile_result *code) {
    int count = count_options(recipe);
    const char **options = host_calloc((size_t)count + 1, sizeof *options);
    if (!options)
        return BRIM_ERROR_OUT_OF_MEMORY;
    bool has_dialect = false;
    for (int i = 0; i < count; i++) {
        options[i] = recipe->options[i];
        has_dialect |= strncmp(options[i] + strspn(options[i], "-"), "std=", 4) == 0;
    }
    if (!has_dialect)
        options[count++] = DEFAULT_DIALECT;
    request.options = options;
    request.option_count = count;
    brim_status status = compiler->compile(&request, code);
    free(options);
    if (status == BRIM_ERROR_OUT_OF_MEMORY)
        (void)fail(BRIM_ERROR_OUT_OF_MEMORY, "the host ran out of memory while compiling %s",
                   recipe->title);
    else if (status != BRIM_OK)
        (void)fail(BRIM_ERROR_COMPILE, "%s does not compile for sm_%d:\n%s", recipe->title,
                   request.architecture, code->log ? code->log : "the compiler left no log");
    if (status != BRIM_OK)
        compile_result_free(code);
    return status;
}

static brim_status compile_afresh(const cuda_compiler *compiler, int architecture,
                                  const kernel_recipe *recipe, compile_result *code) {
    text out = {0};
    char *source;
    text_append(&out, "%s%s", kernel_prelude, recipe->text);
    TRY(text_finish(&out, &source));
    compile_request request = {source, recipe->entry, .architecture = architecture,
                               .title = recipe->title};
    brim_status status = run_compiler(compiler, request, recipe, code);
    free(source);
    return status;
}

brim_status kernel_compile(const cuda_compiler *compiler, int architecture,
                           const kernel_recipe *recipe, compile_result *code, bool *from_disk) {
    *code = (compile_result){0};
    *from_disk = false;
    if (recipe->includes_files)
        return compile_afresh(compiler, architecture, recipe, code);
    disk_cache cache;
    TRY(disk_cache_find(&cache));
    text out = {0};
    char *key;
    text_append(&out, "Brim %s\n%s\nsm_%d %s\n%s", brim_version(), compiler->identity(),
                architecture, DEFAULT_DIALECT, kernel_prelude);
    append_key(&out, recipe);
    TRY(text_finish(&out, &key));
    *from_disk = disk_cache_load(&cache, key, code);
    brim_status status =
        *from_disk ? BRIM_OK : compile_afresh(compiler, architecture, recipe, code);
    if (status == BRIM_OK && !*from_disk)
        disk_cache_store(&cache, key, code);
    free(key);
    return status;
}
