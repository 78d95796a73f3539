/* The bytes go to a temporary file beside the output, which is then renamed. */
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Static, for the signal handler. Empty while there is no temporary file. */
static char temporary[PATH_MAX];

static void remove_and_die(int signal_number) {
    unlink(temporary);
    raise(signal_number);
}

static void remove_on_signals(void) {
    /* SIGBUS comes if an input is cut short while it is mapped. */
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGBUS, SIGXFSZ, SIGXCPU};
    struct sigaction action = {.sa_handler = remove_and_die, .sa_flags = SA_RESETHAND}, old;
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
}

/* A file that is replaced keeps its permissions. */
static bool find_destination(const char *path, output_file *out, mode_t *mode) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return complain("cannot write %s: it is not a regular file", path);
    mode_t mask = umask(0);
    umask(mask);
    *mode = exists ? status.st_mode & 0777 : 0666 & ~mask;
    out->path = exists ? realpath(path, NULL) : strdup(path);
    return out->path || complain("cannot write %s: %s", path, strerror(errno));
}

/* Returns an errno. Blocks are claimed now, because a full disk under a mapping is a signal. */
static int map_descriptor(int descriptor, mode_t mode, output_file *out) {
    int error = posix_fallocate(descriptor, 0, (off_t)out->size);
    if (error != 0)
        return error;
    if (fchmod(descriptor, mode) != 0)
        return errno;
    void *mapping = mmap(NULL, out->size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapping == MAP_FAILED)
        return errno;
    out->bytes = mapping;
    return 0;
}

bool output_open(const char *path, size_t size, output_file *out) {
    *out = (output_file){.size = size};
    mode_t mode;
    if (!find_destination(path, out, &mode))
        return false;
    const char *slash = strrchr(out->path, '/');
    snprintf(temporary, sizeof temporary, "%.*s.brim-XXXXXX",
             slash ? (int)(slash + 1 - out->path) : 0, out->path);
    remove_on_signals();
    int descriptor = mkstemp(temporary);
    if (descriptor < 0) {
        temporary[0] = '\0';
        return complain("cannot write %s: %s", path, strerror(errno));
    }
    int error = map_descriptor(descriptor, mode, out);
    close(descriptor);
    return error == 0 || complain("cannot write %zu bytes to %s: %s", size, path, strerror(error));
}

bool output_close(output_file *self, bool keep) {
    if (keep &&
        (msync(self->bytes, self->size, MS_SYNC) != 0 || rename(temporary, self->path) != 0))
        keep = complain("cannot write %s: %s", self->path, strerror(errno));
    if (!keep && temporary[0] != '\0')
        unlink(temporary);
    temporary[0] = '\0';
    if (self->bytes)
        munmap(self->bytes, self->size);
    free(self->path);
    return keep;
}
