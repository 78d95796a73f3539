/* All that is written after the user's source uses only names that start with brim_,
 * since the user's macros are in force there. */
#include "kernel/source/source.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_NAME_BYTES = 4096,
    MAX_SIGNATURE_BYTES = 65536,
    MAX_SOURCE_BYTES = 64 << 20,
    /* Combinations of type spellings that one search tries. NVRTC's time grows as their square. */
    MAX_MIXES = 128,
};

static const char *after_prefix(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0 ? string + strlen(prefix) : NULL;
}

static brim_status check_length(const char *string, const char *what, size_t limit) {
    if (strnlen(string, limit + 1) > limit)
        return fail(BRIM_ERROR_TOO_LARGE, "the kernel's %s is over %zu bytes long", what, limit);
    return BRIM_OK;
}

/* A name or a signature is pasted into generated source, and must not be able to alter the rest. */
static brim_status check_fragment(const char *fragment, const char *what, const char *punctuation) {
    int depth = 0;
    for (const char *at = fragment; *at && depth >= 0; at++) {
        if (!isascii((unsigned char)*at) || (!isalnum(*at) && !strchr(punctuation, *at)))
            return fail(BRIM_ERROR_ARGUMENT,
                        "the kernel's %s, \"%.200s\", cannot have the character at offset %td",
                        what, fragment, at - fragment);
        depth += (*at == '(') - (*at == ')');
    }
    if (depth != 0)
        return fail(BRIM_ERROR_ARGUMENT, "the kernel's %s, \"%.200s\", has an unpaired parenthesis",
                    what, fragment);
    return BRIM_OK;
}

static brim_status read_name(const char *name, kernel_source *source) {
    TRY(check_length(name, "name", MAX_NAME_BYTES));
    TRY(check_fragment(name, "name", "_:<>,*+-() "));
    if (!name[strspn(name, " ")])
        return fail(BRIM_ERROR_ARGUMENT, "the kernel's name is empty");
    source->name = host_strdup(name);
    return source->name ? BRIM_OK : BRIM_ERROR_OUT_OF_MEMORY;
}

static brim_status read_signature(const char *signature, kernel_source *source) {
    TRY(check_length(signature, "signature", MAX_SIGNATURE_BYTES));
    TRY(check_fragment(signature, "signature", "_:<>,*+-()[] \t\r\n"));
    source->signature = host_strdup(signature);
    if (!source->signature)
        return BRIM_ERROR_OUT_OF_MEMORY;
    declaration_read(source->signature, &source->declared);
    if (source->declared.count > KERNEL_MAX_PARAMETERS)
        return fail(BRIM_ERROR_TOO_LARGE, "the signature has %d parameters; the limit is %d",
                    source->declared.count, KERNEL_MAX_PARAMETERS);
    return BRIM_OK;
}

static const char *definition_in(const char *option) {
    const char *definition = after_prefix(option, "-D");
    return definition ? definition : after_prefix(option, "--define-macro=");
}

static brim_status check_option(const char *option) {
    const char *bare = option + strspn(option, "-"), *definition = definition_in(option);
    if (after_prefix(bare, "arch") || after_prefix(bare, "gpu-architecture"))
        return fail(BRIM_ERROR_ARGUMENT,
                    "leave out the option %.100s: Brim compiles for the device at hand", option);
    if (definition && (strpbrk(definition, "\r\n") || strstr(definition, "/*") ||
                       definition[strspn(definition, " ")] == '\0'))
        return fail(BRIM_ERROR_ARGUMENT,
                    "the option \"%.100s\" must be -DNAME or -DNAME=VALUE, with no line break or "
                    "comment",
                    option);
    return BRIM_OK;
}

/* Definitions become #defines after the prelude, so that a -DT=float cannot change the prelude. */
static brim_status read_options(const char *const *options, kernel_source *source, text *out) {
    size_t count = 0, kept = 0;
    for (; options && options[count]; count++)
        TRY(check_option(options[count]));
    source->options = host_calloc(count + 1, sizeof *source->options);
    if (!source->options)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++)
        if (!definition_in(options[i]) && !(source->options[kept++] = host_strdup(options[i])))
            return BRIM_ERROR_OUT_OF_MEMORY;
    text_append(out, "#line 1 \"options\"\n");
    for (size_t i = 0; i < count; i++) {
        const char *definition = definition_in(options[i]);
        source->includes_files |= strstr(options[i], "-include") && !strstr(options[i], "-path");
        if (!definition)
            continue;
        int length = (int)strcspn(definition, "=");
        text_append(out, "#define %.*s %s\n\n", length, definition,
                    definition[length] ? definition + length + 1 : "1");
    }
    return BRIM_OK;
}

/* Whether the text may have an #include. Any line with that word after a # counts. */
static bool has_include(const char *source) {
    for (const char *at = source; (at = strchr(at, '#'));) {
        size_t length = strcspn(at, "\n");
        if (memmem(at, length, "include", strlen("include")))
            return true;
        at += length;
    }
    return false;
}

static void append_file_name(text *out, const char *name) {
    text_append(out, "#line 1 \"");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        text_append(out, *at < ' ' || strchr("\"\\?", *at) ? "\\%03o" : "%c", *at);
    text_append(out, "\"\n");
}

brim_status kernel_source_read(const char *user_text, const char *name,
                               const brim_kernel_options *given, kernel_source *source) {
    *source = (kernel_source){0};
    brim_kernel_options options;
    TRY(options_read(&options, sizeof options, given, "brim_kernel_options"));
    const char *file_name = options.file_name ? options.file_name : "kernel.cu";
    TRY(check_length(user_text, "source", MAX_SOURCE_BYTES));
    TRY(check_length(file_name, "file name", MAX_NAME_BYTES));
    TRY(read_name(name, source));
    if (options.signature)
        TRY(read_signature(options.signature, source));
    text out = {0};
    TRY(read_options(options.compiler_options, source, &out));
    append_file_name(&out, file_name);
    const char *after_mark = after_prefix(user_text, "\xef\xbb\xbf");
    text_append(&out, "%s\n\n", after_mark ? after_mark : user_text);
    TRY(text_finish(&out, &source->text));
    source->includes_files |= has_include(user_text);
    if (!options.signature)
        declaration_find(source->text, name, &source->declared);
    return BRIM_OK;
}

void kernel_source_free(kernel_source *source) {
    for (char **option = source->options; option && *option; option++)
        free(*option);
    free(source->options);
    free(source->name);
    free(source->signature);
    free(source->text);
}

/* The source, and the Probe of signature.cuh. */
static text start_recipe(const kernel_source *source, int instance_type) {
    text out = {0};
    text_append(&out, "%s#line 1 \"the kernel's name\"\n#define brim_kernel_name %s", source->text,
                source->name);
    if (instance_type)
        text_append(&out, "<%s>", arg_type_name(instance_type));
    text_append(&out, "\n"
                      "struct brim_probe : brim_probe_base {\n"
                      "template <class brim_P> __device__ static auto brim_only(int) ->\n"
                      "    decltype(brim_P::brim_type_of(brim_kernel_name));\n"
                      "template <class brim_F> __device__ static auto brim_as(int) ->\n"
                      "    decltype(static_cast<brim_F>(brim_kernel_name));\n"
                      "template <class> __device__ static brim_none brim_only(...);\n"
                      "template <class> __device__ static brim_none brim_as(...);\n"
                      "};\n");
    return out;
}

/* After brim_kernel_type has been defined. */
static brim_status finish_recipe(const kernel_source *source, text *out, kernel_recipe *recipe) {
    text_append(out, "template <class brim_F> struct brim_pick {\n"
                     "    static constexpr brim_F brim_entry = brim_kernel_name;\n"
                     "};\n"
                     "template <> struct brim_pick<brim_none> {\n"
                     "    static constexpr auto brim_entry = &brim_no_match<brim_none>;\n"
                     "};\n");
    signature_append_table(out);
    char *whole;
    TRY(text_finish(out, &whole));
    *recipe = (kernel_recipe){source->name, whole, "brim_pick<brim_kernel_type>::brim_entry",
                              (const char *const *)source->options, source->includes_files};
    return BRIM_OK;
}

brim_status kernel_source_declared(const kernel_source *source, kernel_recipe *recipe) {
    text out = start_recipe(source, 0);
    text_append(&out, "#line 1 \"signature\"\nusing brim_declared = void (*)(%s);\n",
                source->signature);
    text_append(&out,
                "using brim_kernel_type = brim_find_declared<brim_probe, brim_declared>;\n"
                "static_assert(brim_exists<brim_kernel_type>, \"%s is not a kernel that has, or "
                "can be specialised to, this signature\");\n"
                "static_assert(brim_counts_agree<brim_kernel_type, brim_declared>, \"the signature "
                "has %d parameters, and the kernel has not\");\n",
                source->name, source->declared.count);
    for (int i = 0; i < source->declared.count; i++)
        text_append(&out,
                    "static_assert(brim_types_agree<brim_kernel_type, brim_declared, %d>, \"%s has "
                    "one type in the signature and another in the kernel\");\n",
                    i, declaration_label(&source->declared, i, source->declared.count).characters);
    return finish_recipe(source, &out, recipe);
}

/* The other name of a type that C++ has twice, or NULL. */
static const char *second_name(int type) {
    return type == BRIM_ARG_I64   ? "long long"
           : type == BRIM_ARG_U64 ? "unsigned long long"
           : type == BRIM_ARG_I8  ? "char"
                                  : NULL;
}

/* Writes the ways in which a kernel could spell an argument's type, and returns how many. The one
 * that the source seems to use comes first, and unless `all` is set it comes alone. */
static int append_spellings(text *out, kernel_parameter argument, declared_parameter hint,
                            bool all) {
    const char *names[2] = {arg_type_name(argument.type), second_name(argument.type)};
    int name_count = names[1] ? 2 : 1, const_count = argument.kind == KIND_VALUE ? 1 : 2;
    int count = argument.kind == KIND_STRUCT ? 0 : all ? name_count * const_count : 1;
    text_append(out, ",\n    brim_list<");
    for (int i = 0; i < count; i++) {
        const char *comma = i ? ", " : "", *name = names[(i + hint.long_long) % name_count];
        const char *qualifier = (i / name_count + hint.to_const) % const_count ? "const " : "";
        if (argument.kind == KIND_TENSOR)
            text_append(out, "%sbrim_view<%s%s, %u>", comma, qualifier, name, argument.amount);
        else
            text_append(out, "%s%s%s%s", comma, qualifier, name,
                        argument.kind == KIND_POINTER ? " *" : "");
    }
    text_append(out, ">");
    return count;
}

brim_status kernel_source_specialised(const kernel_source *source,
                                      const kernel_parameter *arguments, int count,
                                      kernel_recipe *recipe) {
    text out = start_recipe(source, 0);
    text_append(&out, "using brim_kernel_type = brim_find_generic<brim_probe");
    for (int i = 0, mixes = 1; i < count; i++) {
        declared_parameter hint = source->declared.count == count ? source->declared.parameters[i]
                                                                  : (declared_parameter){0};
        mixes *= append_spellings(&out, arguments[i], hint, 4 * mixes <= MAX_MIXES);
    }
    text_append(&out, ">;\n");
    return finish_recipe(source, &out, recipe);
}

brim_status kernel_source_instance(const kernel_source *source, int type, kernel_recipe *recipe) {
    text out = start_recipe(source, type);
    text_append(&out, "using brim_kernel_type = brim_find_generic<brim_probe, brim_list<>>;\n");
    return finish_recipe(source, &out, recipe);
}
