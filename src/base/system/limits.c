/* The process's share of the CPUs and of memory. */
#include "base/integer.h"
#include "base/system/files.h"
#include "base/system/system.h"

#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum { MOST_CPUS = 8192 };

/* The limit that one cgroup sets, or INT64_MAX. */
typedef int64_t limit_reader(const char *folder, bool is_v2);

static int64_t read_cpu_limit(const char *folder, bool is_v2) {
    int64_t quota_and_period[2] = {0};
    if (is_v2)
        system_read_numbers(folder, "cpu.max", "", quota_and_period);
    else if ((quota_and_period[0] = system_read_number(folder, "cpu.cfs_quota_us", "", 0)))
        quota_and_period[1] = system_read_number(folder, "cpu.cfs_period_us", "", 0);
    int64_t quota = quota_and_period[0], period = quota_and_period[1];
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT64_MAX;
}

/* Above memory.high a process crawls. Version 1 also tells the limit of parents that are hidden. */
static int64_t read_memory_limit(const char *folder, bool is_v2) {
    if (is_v2)
        return min_i64(system_read_number(folder, "memory.max", "", INT64_MAX),
                       system_read_number(folder, "memory.high", "", INT64_MAX));
    return min_i64(
        system_read_number(folder, "memory.limit_in_bytes", "", INT64_MAX),
        system_read_number(folder, "memory.stat", "hierarchical_memory_limit ", INT64_MAX));
}

static bool list_has(const char *list, const char *word) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

/* Finds the process's cgroup for a controller: in the hierarchy of version 1 that has it, else in
 * that of version 2. The lines are "number:controllers:path". */
static bool find_cgroup(const char *root, const char *controller, char path[LONGEST_LINE],
                        bool *is_v2) {
    FILE *file = system_open(root, "proc/self/cgroup");
    if (!file)
        return false;
    char line[LONGEST_LINE];
    *path = '\0';
    *is_v2 = true;
    while (*is_v2 && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && (!*controllers || list_has(controllers, controller))) {
            snprintf(path, LONGEST_LINE, "%s", strsep(&rest, "\n"));
            *is_v2 = !*controllers;
        }
    }
    fclose(file);
    return *path == '/';
}

/* mountinfo writes a space or a backslash in a path as a backslash and three octal digits. */
static char *unescaped(char *path) {
    char *to = path;
    for (const char *from = path; *from; from++, to++) {
        *to = *from;
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        }
    }
    *to = '\0';
    return path;
}

typedef struct mount {
    const char *top; /* the cgroup that is seen at `point` */
    const char *point, *type, *options;
} mount;

/* A line is "id parent device top point options tags... - type source options". */
static bool parse_mount(char *line, mount *out) {
    char *tail = strstr(line, " - "), *field[5];
    for (int i = 0; tail && i < COUNT_OF(field); i++)
        field[i] = strsep(&line, " ");
    if (!tail || !line || line > tail)
        return false;
    tail += strlen(" - ");
    out->top = unescaped(field[3]);
    out->point = unescaped(field[4]);
    out->type = strsep(&tail, " ");
    strsep(&tail, " ");
    out->options = strsep(&tail, "\n");
    return out->options != NULL;
}

/* The part of `path` below `top`. In a container the path may be the host's, and lead elsewhere.
 * The top of the mount is then the container's own cgroup. */
static const char *path_below(const char *path, const char *top) {
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    bool is_below = strncmp(path, top, length) == 0 && path[length] == '/' && path[length + 1];
    return is_below && strncmp(path + length, "/..", 3) != 0 ? path + length : "";
}

/* The least limit of a cgroup and of those above it, as far as the mount shows them. */
static int64_t limit_in_mount(const char *root, const mount *at, const char *path, bool is_v2,
                              limit_reader *read_limit) {
    char folder[LONGEST_LINE];
    snprintf(folder, sizeof folder, "%s%s%s", root, at->point, path_below(path, at->top));
    size_t top_length = strlen(root) + strlen(at->point);
    int64_t least = read_limit(folder, is_v2);
    for (char *slash; (slash = strrchr(folder, '/')) && (size_t)(slash - folder) >= top_length;) {
        *slash = '\0';
        least = min_i64(least, read_limit(folder, is_v2));
    }
    return least;
}

/* A hierarchy may be mounted more than once, and a mount of another cgroup says nothing of ours
 * where one holds ours. */
static int64_t cgroup_limit(const char *root, const char *controller, limit_reader *read_limit) {
    char path[LONGEST_LINE], line[LONGEST_LINE];
    bool is_v2;
    FILE *file = find_cgroup(root, controller, path, &is_v2)
                     ? system_open(root, "proc/self/mountinfo")
                     : NULL;
    if (!file)
        return INT64_MAX;
    int64_t of_ours = 0, of_first = 0;
    while (fgets(line, sizeof line, file)) {
        mount at;
        if (!parse_mount(line, &at) || strcmp(at.type, is_v2 ? "cgroup2" : "cgroup") != 0 ||
            !(is_v2 || list_has(at.options, controller)))
            continue;
        int64_t limit = limit_in_mount(root, &at, path, is_v2, read_limit);
        if (strcmp(path, at.top) == 0 || *path_below(path, at.top))
            of_ours = of_ours ? min_i64(of_ours, limit) : limit;
        else if (!of_first)
            of_first = limit;
    }
    fclose(file);
    return of_ours ? of_ours : of_first ? of_first : INT64_MAX;
}

int64_t system_cpu_quota(const char *root) {
    return cgroup_limit(root, "cpu", read_cpu_limit);
}

int system_cpus(const char *root) {
    cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
    long cpus = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask)
                                                             : sysconf(_SC_NPROCESSORS_ONLN);
    return cpus > 1 ? (int)min_i64(cpus, system_cpu_quota(root)) : 1;
}

size_t system_memory(const char *root) {
    int64_t physical = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return (size_t)min_i64(physical, cgroup_limit(root, "memory", read_memory_limit));
}
