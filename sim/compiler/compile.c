/* Compiles a kernel with the host's C++ compiler: preprocess, rewrite, build a shared library. */
#include "compiler/compile.h"

#include "compiler/option.h"
#include "compiler/rewrite.h"
#include "driver/control.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Raise it when the flags or the rewriting change, to retire cached images. */
enum { RECIPE_VERSION = 1 };
enum { MOST_OWN_ARGUMENTS = 64 };

extern const char builtins_source[];

static const char *const common_flags[] = {
    "-fno-exceptions", "-fno-rtti", "-fPIC", "-O1", "-w", NULL};

// clang-format off
static const char *const preprocess_flags[] = {
    "-E", "-x", "c++", "-nostdinc", "-iquote", ".", "-DBRIM_SIM=1", "-D__CUDACC__",
    "-D__CUDACC_RTC__", NULL};

static const char *const build_flags[] = {
    "-x", "c++-cpp-output", "-pipe", "-fvisibility=hidden", "-fno-strict-aliasing", "-fwrapv",
    "-ffp-contract=off", "-fno-math-errno", "-fno-threadsafe-statics", "-fno-stack-protector",
    "-fno-asynchronous-unwind-tables", "-ffunction-sections", "-fdata-sections",
    "-fsanitize=kernel-address,alignment,integer-divide-by-zero,return", "-shared", "-nostdlib",
    "-Wl,--gc-sections,-Bsymbolic,-z,defs,-z,now", NULL};

static const char *const gcc_flags[] = {
    "--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0",
    "--param=asan-globals=0", "-fmax-errors=20", NULL};

static const char *const clang_flags[] = {
    "-mllvm", "-asan-instrumentation-with-call-threshold=0", "-mllvm", "-asan-stack=0",
    "-mllvm", "-asan-globals=0", "-fno-sanitize-link-runtime", NULL};

// clang-format on

static pthread_once_t identity_once = PTHREAD_ONCE_INIT, version_once = PTHREAD_ONCE_INIT;
static uint64_t recipe_hash;
static char compiler_path[PATH_MAX], identity[256];
static bool is_clang;

typedef enum job_file { SOURCE, PREPROCESSED, LIBRARY, LOG, JOB_FILES } job_file;

typedef struct job {
    char folder[PATH_MAX], paths[JOB_FILES][PATH_MAX + 16];
    const char **arguments;
    int argument_count;
    const char *dialect;
    FILE *log;
} job;

static void find_version(void) {
    recipe_hash = 0xcbf29ce484222325u + RECIPE_VERSION;
    for (const char *at = builtins_source; *at; at++)
        recipe_hash = (recipe_hash ^ (unsigned char)*at) * 0x100000001b3u;
}

uint64_t image_version(void) {
    pthread_once(&version_once, find_version);
    return recipe_hash;
}

const char *scratch_parent(void) {
    const char *parent = getenv("TMPDIR");
    return parent && *parent ? parent : "/tmp";
}

static bool scratch_folder_create(char *path) {
    snprintf(path, PATH_MAX, "%s/brim-sim-XXXXXX", scratch_parent());
    return mkdtemp(path) != NULL;
}

/* The file's bytes and a terminator, or NULL. */
static char *read_file(const char *path, size_t *bytes) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return NULL;
    struct stat status;
    char *content = fstat(fileno(file), &status) == 0 ? malloc((size_t)status.st_size + 1) : NULL;
    if (content) {
        *bytes = fread(content, 1, (size_t)status.st_size, file);
        content[*bytes] = '\0';
    }
    fclose(file);
    return content;
}

static void add_all(job *work, const char *const *arguments) {
    while (*arguments)
        work->arguments[work->argument_count++] = *arguments++;
}

#define ADD(work, ...) add_all(work, (const char *const[]){__VA_ARGS__, NULL})

static brim_status report_errno(job *work, brim_status status, const char *what, const char *name) {
    fprintf(work->log, "the simulator cannot %s %s: %m\n", what, name);
    return status;
}

/* Runs the compiler on the arguments added so far, and adds what it prints to the log. */
static brim_status run_compiler(job *work) {
    work->arguments[0] = compiler_path;
    work->arguments[work->argument_count] = NULL;
    work->argument_count = 1;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, work->paths[LOG],
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    errno = posix_spawnp(&child, compiler_path, &actions, NULL, (char **)work->arguments, environ);
    int spawn_error = errno, status = 0;
    posix_spawn_file_actions_destroy(&actions);
    if (spawn_error)
        return report_errno(work, BRIM_ERROR_UNAVAILABLE,
                            "run the C++ compiler (BRIM_SIM_CXX names it)", compiler_path);
    /* Where SIGCHLD is ignored the status is lost, and a failure shows as a missing output. */
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    size_t bytes;
    char *printed = read_file(work->paths[LOG], &bytes);
    fputs(printed ? printed : "", work->log);
    free(printed);
    if (WIFSIGNALED(status))
        fprintf(work->log, "%s was ended by signal %d\n", compiler_path, WTERMSIG(status));
    return status == 0 ? BRIM_OK : BRIM_ERROR_COMPILE;
}

/* Calls `steps` with a job that has a folder, and gives the caller its log. */
static brim_status run_job(brim_status (*steps)(job *, const compile_request *, compile_result *),
                           const compile_request *request, compile_result *result) {
    static const char *const names[JOB_FILES] = {"kernel.cu", "kernel.ii", "kernel.so", "log"};
    size_t log_bytes;
    job work = {.argument_count = 1, .dialect = "-std=c++17"};
    work.arguments = calloc(MOST_OWN_ARGUMENTS + 2 * (size_t)request->option_count, sizeof(char *));
    work.log = work.arguments ? open_memstream(&result->log, &log_bytes) : NULL;
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    if (work.log && !scratch_folder_create(work.folder)) {
        status = report_errno(&work, BRIM_ERROR_IO, "make the folder", work.folder);
    } else if (work.log) {
        for (int i = 0; i < JOB_FILES; i++)
            snprintf(work.paths[i], sizeof work.paths[i], "%s/%s", work.folder, names[i]);
        status = steps(&work, request, result);
        for (int i = 0; i < JOB_FILES; i++)
            unlink(work.paths[i]);
        rmdir(work.folder);
    }
    if (work.log)
        fclose(work.log);
    free(work.arguments);
    return status;
}

static brim_status ask_version(job *work, const compile_request *request, compile_result *result) {
    (void)request, (void)result;
    ADD(work, "--version");
    return run_compiler(work);
}

static void find_identity(void) {
    const char *named = getenv("BRIM_SIM_CXX");
    snprintf(compiler_path, sizeof compiler_path, "%s", named && *named ? named : "c++");
    compile_result result = {0};
    run_job(ask_version, &(compile_request){0}, &result);
    const char *version = result.log ? result.log : "";
    is_clang = strstr(version, "clang") != NULL;
    snprintf(identity, sizeof identity, "simulator %016" PRIx64 " with %.*s", image_version(),
             (int)strcspn(version, "\n"), version);
    free(result.log);
}

const char *compiler_identity(void) {
    pthread_once(&identity_once, find_identity);
    return identity;
}

static brim_status close_written(job *work, FILE *file, job_file which) {
    bool failed = !file || ferror(file);
    failed |= file && fclose(file) != 0;
    return failed ? report_errno(work, BRIM_ERROR_IO, "write", work->paths[which]) : BRIM_OK;
}

/* Writes the built-ins, the options, the source, and the one symbol that the library exports. */
static brim_status write_source(job *work, const compile_request *request) {
    FILE *file = fopen(work->paths[SOURCE], "we");
    if (!file)
        return close_written(work, file, SOURCE);
    fprintf(file, "#define __CUDA_ARCH__ %d0\n%s%s#line 1 \"the options\"\n", request->architecture,
            request->architecture == 90 ? "#define __CUDA_ARCH_FEAT_SM90_ALL 1\n" : "",
            builtins_source);
    for (int i = 0; i < request->option_count; i++) {
        const char *folder = NULL;
        if (!option_translate(request->options[i], file, &folder, &work->dialect)) {
            fprintf(work->log, "the simulator does not take the option %s\n", request->options[i]);
            fclose(file);
            return BRIM_ERROR_COMPILE;
        }
        if (folder)
            ADD(work, "-I", folder);
    }
    fprintf(file,
            "#ifdef NDEBUG\n#undef assert\n#define assert(condition) ((void)0)\n#endif\n"
            "struct " USER_CODE_MARKER
            ";\n#line 1 \"source\"\n%s\n\n#line 1 \"the kernel's name\"\n"
            "extern \"C\" __attribute__((visibility(\"default\"))) const brim_sim_kernel "
            "brim_sim_exported = brim_sim::describe<(%s)>();\n",
            request->source, request->entry);
    return close_written(work, file, SOURCE);
}

static brim_status preprocess(job *work) {
    add_all(work, common_flags);
    add_all(work, preprocess_flags);
    ADD(work, work->dialect, work->paths[SOURCE], "-o", work->paths[PREPROCESSED]);
    return run_compiler(work);
}

static brim_status rewrite(job *work) {
    size_t bytes;
    char *source = read_file(work->paths[PREPROCESSED], &bytes);
    if (!source)
        return report_errno(work, BRIM_ERROR_COMPILE, "read", work->paths[PREPROCESSED]);
    FILE *file = fopen(work->paths[PREPROCESSED], "we");
    if (file)
        rewrite_cuda(source, file);
    free(source);
    return close_written(work, file, PREPROCESSED);
}

static brim_status build(job *work) {
    add_all(work, common_flags);
    add_all(work, build_flags);
    add_all(work, is_clang ? clang_flags : gcc_flags);
    ADD(work, work->dialect, work->paths[PREPROCESSED], "-o", work->paths[LIBRARY], "-lm", "-lgcc");
    return run_compiler(work);
}

static brim_status make_image(job *work, const compile_request *request, compile_result *result) {
    size_t bytes;
    char *library = read_file(work->paths[LIBRARY], &bytes);
    if (!library)
        return report_errno(work, BRIM_ERROR_COMPILE, "read", work->paths[LIBRARY]);
    const char *name = request->title ? request->title : request->entry;
    image_header header = {image_version(), strlen(name) + 1, bytes, request->architecture};
    result->image_size = sizeof header + header.name_bytes + bytes;
    char *image = result->image = malloc(result->image_size);
    result->symbol = strdup(name);
    if (image) {
        image = mempcpy(image, &header, sizeof header);
        memcpy(mempcpy(image, name, header.name_bytes), library, bytes);
    }
    free(library);
    return image && result->symbol ? BRIM_OK : BRIM_ERROR_OUT_OF_MEMORY;
}

static brim_status all_steps(job *work, const compile_request *request, compile_result *result) {
    brim_status status = write_source(work, request);
    if (status == BRIM_OK)
        status = preprocess(work);
    if (status == BRIM_OK)
        status = rewrite(work);
    if (status == BRIM_OK)
        status = build(work);
    return status == BRIM_OK ? make_image(work, request, result) : status;
}

brim_status compile_kernel(const compile_request *request, compile_result *result) {
    *result = (compile_result){0};
    compiler_identity();
    control_count_compilation();
    return run_job(all_steps, request, result);
}
