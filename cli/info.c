/* `brim info`: the devices that Brim can use here, and the reason for any that it cannot. */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool print_device(const char *name) {
    brim_device *device;
    brim_device_info info = {.size = sizeof info};
    char *description;
    if (!succeeded(brim_device_get(NULL, name, &device)) ||
        !succeeded(brim_device_query(device, &info)) ||
        !succeeded(brim_device_describe(device, &description)))
        return false;
    printf("%s: %s, %.1f GiB, ", info.name, info.model, (double)info.memory / (1 << 30));
    if (info.architecture)
        printf("sm_%d, %d multiprocessors\n", info.architecture, info.processors);
    else
        printf("%d thread%s\n", info.processors, info.processors == 1 ? "" : "s");
    for (char *rest = description, *line; (line = strtok_r(rest, "\n", &rest));)
        printf("  %s\n", line);
    free(description);
    return true;
}

static bool print_gpus(const char *kind) {
    int count;
    if (brim_device_count(NULL, kind, &count) != BRIM_OK) {
        printf("%s: none, because %s\n", kind, brim_last_error());
        return true;
    }
    bool ok = true;
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s:%d", kind, i);
        ok = print_device(name) && ok;
    }
    return ok;
}

static bool print_default(void) {
    brim_device *device;
    brim_device_info info = {.size = sizeof info};
    if (!succeeded(brim_device_get(NULL, NULL, &device)) ||
        !succeeded(brim_device_query(device, &info)))
        return false;
    printf("default: %s\n", info.name);
    return true;
}

static int run_info(int argc, char **argv) {
    if (argc > 1) {
        print_error("info takes no arguments, but got \"%s\"", argv[1]);
        return EXIT_USAGE;
    }
    printf("brim %s\n", brim_version());
    bool ok = print_device("cpu");
    ok = print_gpus("cuda") && ok;
    ok = print_gpus("sim") && ok;
    return print_default() && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command info_command = {
    .name = "info",
    .summary = "list the devices, and say why any is missing",
    .help = "Usage: brim info\n\n"
            "Lists the devices and what each computes with. For a kind of device that is missing,\n"
            "says why.\n",
    .run = run_info,
};
