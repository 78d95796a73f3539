/* Translates NVRTC's options. A -D becomes a #define after the built-ins, since on the command line
 * a macro named T would break them. */
#include "compiler/option.h"

#include "base/integer.h"

#include <string.h>

/* Options that cannot matter here, without their dashes and values. */
// clang-format off
static const char *const ignored[] = {
    "use_fast_math", "fmad", "ftz", "prec-div", "prec-sqrt", "maxrregcount", "lineinfo", "G", "w",
    "generate-line-info", "device-debug", "dopt", "restrict", "disable-warnings", "diag-suppress",
    "extra-device-vectorization", "default-device", "device-as-default-execution-space",
    "device-int128", "ptxas-options", "Xptxas", "no-cache", "minimal"};
// clang-format on

/* The option's value if it has either name, and else NULL. */
static const char *value_of(const char *option, const char *short_name, const char *long_name) {
    const char *name = strncmp(option, "--", 2) == 0 ? long_name : short_name;
    if (strncmp(option, name, strlen(name)) != 0)
        return NULL;
    const char *value = option + strlen(name);
    value += strspn(value, "= ");
    return *value ? value : NULL;
}

static bool is_ignored(const char *option) {
    const char *name = option + strspn(option, "-");
    size_t length = strcspn(name, "= ");
    for (int i = 0; i < COUNT_OF(ignored) && name != option; i++)
        if (strncmp(name, ignored[i], length) == 0 && !ignored[i][length])
            return true;
    return false;
}

bool option_translate(const char *option, FILE *source, const char **folder, const char **dialect) {
    const char *macro = value_of(option, "-D", "--define-macro");
    const char *undefined = value_of(option, "-U", "--undefine-macro");
    const char *header = value_of(option, "-include", "--pre-include");
    const char *standard = value_of(option, "-std", "--std");
    *folder = value_of(option, "-I", "--include-path");
    if (strpbrk(option, "\r\n") || (header && strchr(header, '"')))
        return false;
    /* The comment keeps a final backslash from joining the next line. */
    if (macro) {
        int length = (int)strcspn(macro, "=");
        fprintf(source, "#define %.*s %s /**/\n", length, macro,
                macro[length] ? macro + length + 1 : "1");
    }
    if (undefined)
        fprintf(source, "#undef %s /**/\n", undefined);
    if (header)
        fprintf(source, "#include \"%s\"\n", header);
    /* The built-ins need C++17, so older dialects get that. */
    if (standard)
        *dialect = strcmp(standard, "c++20") == 0 ? "-std=c++20" : "-std=c++17";
    return macro || undefined || header || standard || *folder || is_ignored(option);
}
