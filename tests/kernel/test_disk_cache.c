/* The disk cache, behind a compiler that is instant and whose output shows what it was given. */
#include "fixture.h"

#include "kernel/compile/compile.h"
#include "kernel/compile/disk_cache.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *compiler_version = "1";

static const char *identity(void) {
    return compiler_version;
}

static brim_status echo(const compile_request *request, compile_result *result) {
    *result = (compile_result){strdup(request->source), strlen(request->source) + 1,
                               strdup(request->entry), NULL};
    return BRIM_OK;
}

static const cuda_compiler compiler = {identity, echo};

static bool hits_with(kernel_recipe recipe, int architecture) {
    compile_result code;
    bool from_disk;
    CHECK_OK(kernel_compile(&compiler, architecture, &recipe, &code, &from_disk));
    size_t size = strlen(recipe.text) + 1;
    CHECK(code.image_size >= size && strcmp(code.symbol, recipe.entry) == 0);
    CHECK(memcmp((char *)code.image + code.image_size - size, recipe.text, size) == 0);
    compile_result_free(&code);
    return from_disk;
}

static bool hits(int number) {
    char text[16];
    snprintf(text, sizeof text, "kernel %03d", number);
    return hits_with((kernel_recipe){.title = "f", .text = text, .entry = "f"}, 90);
}

static glob_t list(const char *folder) {
    char pattern[128];
    glob_t files = {0};
    snprintf(pattern, sizeof pattern, "%s/brim-*", folder);
    glob(pattern, 0, NULL, &files);
    return files;
}

static off_t size_of(const char *path) {
    struct stat status;
    CHECK_EQUAL(stat(path, &status), 0);
    return status.st_size;
}

static void whatever_affects_the_code_is_in_the_key(void) {
    fixture_empty_cache();
    const kernel_recipe recipes[] = {
        {"f", "text", "f", NULL, false},
        {"f", "texts", "f", NULL, false},
        {"f", "text", "g", NULL, false},
        {"f", "text", "f", (const char *[]){"-a", NULL}, false},
        {"f", "text", "f", (const char *[]){"-a", "-b", NULL}, false},
        {"f", "text", "f", (const char *[]){"-a -b", NULL}, false},
    };
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < sizeof recipes / sizeof *recipes; i++)
            CHECK_EQUAL(hits_with(recipes[i], 90), round);
        CHECK_EQUAL(hits_with(recipes[0], 80), round);
        compiler_version = "2";
        CHECK_EQUAL(hits_with(recipes[0], 90), round);
        compiler_version = "1";
        CHECK(!hits_with((kernel_recipe){"f", "text", "f", NULL, true}, 90));
    }
    fixture_remove_cache();
}

static void a_damaged_entry_is_compiled_again(void) {
    const char *folder = fixture_empty_cache();
    CHECK(!hits(0));
    glob_t files = list(folder);
    CHECK_EQUAL(files.gl_pathc, 1);
    const char *path = files.gl_pathv[0];
    off_t size = size_of(path);
    test_random random = test_random_start(0);
    for (int round = 0; round < 200; round++) {
        /* Each byte of the header, the last byte, and then any. */
        off_t place = round < 66 ? round / 2 : test_random_between(&random, 0, size - 1);
        place = place == 32 ? size - 1 : place;
        int file = open(path, O_RDWR);
        unsigned char byte;
        CHECK_EQUAL(pread(file, &byte, 1, place), 1);
        byte ^= 1 << test_random_between(&random, 0, 7);
        CHECK(round % 2 ? pwrite(file, &byte, 1, place) == 1 : ftruncate(file, place) == 0);
        close(file);
        CHECK(!hits(0));
        CHECK(hits(0));
    }
    CHECK(truncate(path, size + 1) == 0 && !hits(0));
    CHECK(unlink(path) == 0 && mkfifo(path, 0600) == 0 && !hits(0) && hits(0));
    CHECK(unlink(path) == 0 && mkdir(path, 0700) == 0 && !hits(0) && !hits(0));
    globfree(&files);
    fixture_remove_cache();
}

static void wait_for_children(int count) {
    for (int i = 0, status; i < count; i++) {
        CHECK(wait(&status) > 0);
        CHECK_EQUAL(status, 0);
    }
}

/* The limit is so small that they also remove each other's entries. */
static void processes_share_a_folder(void) {
    enum { PROCESSES = 4 };
    fixture_empty_cache();
    setenv("BRIM_CACHE_LIMIT", "200K", 1);
    for (int i = 0; i < PROCESSES; i++) {
        if (fork() != 0)
            continue;
        test_random random = test_random_start((uint64_t)i);
        int found = 0;
        for (int round = 0; round < 300; round++)
            found += hits((int)test_random_between(&random, 0, 11));
        _exit(found > 0 && found < 290 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    wait_for_children(PROCESSES);
    unsetenv("BRIM_CACHE_LIMIT");
    fixture_remove_cache();
}

static void a_read_only_folder_is_still_read(void) {
    enum { NOBODY = 65534 };
    const char *folder = fixture_empty_cache();
    /* Permissions do not bind root. */
    bool root = geteuid() == 0;
    CHECK(!root || chown(folder, NOBODY, NOBODY) == 0);
    if (fork() == 0) {
        CHECK(!root || setuid(NOBODY) == 0);
        CHECK(!hits(0));
        CHECK_EQUAL(chmod(folder, 0500), 0);
        CHECK(hits(0) && !hits(1) && !hits(1));
        _exit(chmod(folder, 0700));
    }
    wait_for_children(1);
    setenv("BRIM_CACHE_DIR", "/dev/null/not-a-folder", 1);
    CHECK(!hits(0) && !hits(0));
    fixture_remove_cache();
}

static void the_entry_used_longest_ago_goes_first(void) {
    const char *folder = fixture_empty_cache();
    char foreign[64], limit[32];
    snprintf(foreign, sizeof foreign, "%s/notes.kernel", folder);
    CHECK(close(creat(foreign, 0600)) == 0 && truncate(foreign, 1 << 20) == 0);
    CHECK(!hits(0) && !hits(1) && !hits(2));
    glob_t files = list(folder);
    CHECK_EQUAL(files.gl_pathc, 3);
    for (int i = 0; i < 3; i++)
        CHECK_EQUAL(utimensat(AT_FDCWD, files.gl_pathv[i], (struct timespec[]){{1, 0}, {1, 0}}, 0),
                    0);
    snprintf(limit, sizeof limit, "%lld", 3 * (long long)size_of(files.gl_pathv[0]));
    globfree(&files);
    setenv("BRIM_CACHE_LIMIT", limit, 1);
    CHECK(hits(0) && hits(2) && !hits(3));
    CHECK(hits(0) && hits(2) && hits(3) && !hits(1));

    /* An entry that could never fit does not push the others out. */
    setenv("BRIM_CACHE_LIMIT", "1k", 1);
    CHECK(!hits(4) && !hits(4));
    files = list(folder);
    CHECK_EQUAL(files.gl_pathc, 3);
    globfree(&files);
    CHECK_EQUAL(size_of(foreign), 1 << 20);
    unsetenv("BRIM_CACHE_LIMIT");
    fixture_remove_cache();
}

static void expect_folder(const char *expected) {
    disk_cache cache;
    CHECK_OK(disk_cache_find(&cache));
    if (strcmp(cache.folder, expected) != 0)
        FAIL("the folder is %s, not %s", cache.folder, expected);
}

static void the_environment_says_where_and_how_much(void) {
    char nested[64];
    snprintf(nested, sizeof nested, "%s/a//b/", fixture_empty_cache());
    setenv("BRIM_CACHE_DIR", nested, 1);
    CHECK(!hits(0) && hits(0));
    fixture_remove_cache();

    setenv("XDG_CACHE_HOME", "/xdg", 1);
    setenv("HOME", "/home/me", 1);
    expect_folder(nested);
    setenv("BRIM_CACHE_DIR", "", 1);
    expect_folder("/xdg/brim");
    setenv("XDG_CACHE_HOME", "relative", 1);
    expect_folder("/home/me/.cache/brim");
    setenv("BRIM_CACHE_LIMIT", "0", 1);
    expect_folder("");

    disk_cache cache;
    setenv("BRIM_CACHE_LIMIT", "3G", 1);
    CHECK_OK(disk_cache_find(&cache));
    CHECK_EQUAL(cache.limit, 3LL << 30);
    setenv("BRIM_CACHE_LIMIT", "1.75G", 1);
    CHECK_OK(disk_cache_find(&cache));
    CHECK_EQUAL(cache.limit, 1792LL << 20);
    const char *bad[] = {"-1", "lots", "1.G", "2GB", "99999999999G", "99999999999999999999"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        setenv("BRIM_CACHE_LIMIT", bad[i], 1);
        CHECK_ERROR(disk_cache_find(&cache), BRIM_ERROR_ARGUMENT, "BRIM_CACHE_LIMIT", bad[i]);
    }
    unsetenv("BRIM_CACHE_LIMIT");
}

TEST_MAIN(TEST_CASE(whatever_affects_the_code_is_in_the_key),
          TEST_CASE(a_damaged_entry_is_compiled_again), TEST_CASE(processes_share_a_folder),
          TEST_CASE(a_read_only_folder_is_still_read),
          TEST_CASE(the_entry_used_longest_ago_goes_first),
          TEST_CASE(the_environment_says_where_and_how_much))
