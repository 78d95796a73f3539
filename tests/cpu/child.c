#include "cpu/child.h"

#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void in_child(void (*body)(void), const char *const *settings) {
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        for (; *settings; settings += 2)
            CHECK_EQUAL(settings[1] ? setenv(settings[0], settings[1], 1) : unsetenv(*settings), 0);
        body();
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}
