/* The `brim` program: finds the command that was asked for and runs it. */
#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const command *const commands[] = {&einsum_command, &run_command,    &bench_command,
                                          &info_command,   &replay_command, NULL};

static void print_overview(FILE *to) {
    fputs("Usage: brim COMMAND [ARGUMENT]...\n\nCommands:\n", to);
    for (int i = 0; commands[i]; i++)
        fprintf(to, "  %-8s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`brim COMMAND --help` describes a command. `brim --version` prints the version.\n",
          to);
}

static bool asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static int start(const command *chosen, int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (asks_for_help(argv[i])) {
            fputs(chosen->help, stdout);
            return EXIT_SUCCESS;
        }
    }
    static char title[32];
    snprintf(title, sizeof title, "brim %s", chosen->name);
    argv[0] = title;
    int status = chosen->run(argc, argv);
    if (status == EXIT_USAGE)
        fprintf(stderr, "Try `%s --help`.\n", title);
    return status;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (asks_for_help(argv[1])) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("brim %s\n", brim_version());
        return EXIT_SUCCESS;
    }
    for (int i = 0; commands[i]; i++)
        if (strcmp(argv[1], commands[i]->name) == 0)
            return start(commands[i], argc - 1, argv + 1);
    print_error("there is no command \"%s\"; `brim --help` lists them", argv[1]);
    return EXIT_USAGE;
}

/* An output would take the number of a closed standard stream, and get what is printed. A folder
 * takes it instead, on which writes still fail. */
static void fill_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/", O_RDONLY);
}

int main(int argc, char **argv) {
    fill_closed_streams();
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        print_error("cannot write the standard output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
