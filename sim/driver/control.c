/* <brim/sim.h>: options, planned failures and counts. */
#include "driver/control.h"

#include "base/integer.h"
#include "base/size.h"
#include "driver/call.h"
#include "driver/cards.h"
#include "driver/streams/queue.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ANY_FUNCTION = -1, UNKNOWN_FUNCTION = -2, MAX_FAILURES = 16, MAX_MULTIPROCESSORS = 1024 };

#define DEFAULT_MEMORY ((size_t)80 << 30)

#define ENTRY_POINT_NAME(field, symbol, parameters) #field,
static const char *const function_names[] = {CUDA_DRIVER_FUNCTIONS(
    ENTRY_POINT_NAME) CUDA_LATER_FUNCTIONS(ENTRY_POINT_NAME) CUBLAS_FUNCTIONS(ENTRY_POINT_NAME)};

typedef struct failure {
    int function, code;
    int64_t calls_left;
    bool repeat;
} failure;

static failure failures[MAX_FAILURES];
static int failure_count;
static int64_t calls[COUNT_OF(function_names)], all_calls, failed_calls;
static _Atomic int64_t compilations;

static int function_number(const char *name) {
    if (!name)
        return ANY_FUNCTION;
    for (int i = 0; i < COUNT_OF(function_names); i++)
        if (strcmp(name, function_names[i]) == 0)
            return i;
    return UNKNOWN_FUNCTION;
}

/* An entry point always passes the same pointer, which spares the search by text. */
static int entry_point_number(const char *name) {
    static const char *seen[COUNT_OF(function_names)];
    for (int i = 0; i < COUNT_OF(seen); i++)
        if (seen[i] == name)
            return i;
    int number = 0;
    while (number < COUNT_OF(seen) - 1 && strcmp(name, function_names[number]) != 0)
        number++;
    seen[number] = name;
    return number;
}

int control_count_call(const char *function) {
    int number = entry_point_number(function);
    bool explains_errors = strncmp(function, "cuGetError", strlen("cuGetError")) == 0;
    calls[number]++;
    all_calls += !explains_errors;
    int code = 0;
    for (failure *plan = failures; plan < failures + failure_count; plan++) {
        if (plan->function != number && (plan->function != ANY_FUNCTION || explains_errors))
            continue;
        plan->calls_left--;
        if (!code && (plan->calls_left == 0 || (plan->calls_left < 0 && plan->repeat)))
            code = REFUSE(plan->code, "failed as brim_sim_fail() asked");
    }
    failed_calls += code != 0;
    return code;
}

void control_count_compilation(void) {
    compilations++;
}

/* Settles one option: as given, or else from the environment, or else the default. */
static brim_status choose(uint64_t given, const char *variable, uint64_t fallback, uint64_t limit,
                          uint64_t *value) {
    const char *text = getenv(variable);
    *value = given ? given : fallback;
    if (!given && text && *text) {
        char *end;
        errno = 0;
        *value = strtoull(text, &end, 10);
        if (errno || *end || *text < '0' || *text > '9')
            return REFUSE(BRIM_ERROR_ARGUMENT, "%s is \"%.40s\", not a whole number", variable,
                          text);
    }
    if (*value > limit)
        return REFUSE(BRIM_ERROR_ARGUMENT, "%s (or its option) is %" PRId64 ", not 0 to %" PRIu64,
                      variable, (int64_t)*value, limit);
    return BRIM_OK;
}

static brim_status choose_memory(size_t given, uint64_t *memory) {
    const char *text = getenv("BRIM_SIM_MEMORY");
    int64_t bytes = (int64_t)given;
    if (!given && text && *text && !size_parse(text, &bytes))
        return REFUSE(BRIM_ERROR_ARGUMENT,
                      "BRIM_SIM_MEMORY is \"%.40s\"; give bytes, such as 1000000, 64M or 2G", text);
    return choose((uint64_t)bytes, "BRIM_SIM_MEMORY", 0, 1ull << 44, memory);
}

/* Leaves *named NULL if neither the options nor the environment name a card. An architecture in the
 * options comes before the environment. */
static brim_status choose_card(const brim_sim_options *options, const card **named) {
    const char *name =
        options->card || options->architecture ? options->card : getenv("BRIM_SIM_CARD");
    *named = name && *name ? card_named(name) : NULL;
    if (name && *name && !*named)
        return REFUSE(BRIM_ERROR_ARGUMENT,
                      "BRIM_SIM_CARD (or its option) is \"%.40s\", not one of %s", name,
                      card_names().text);
    return BRIM_OK;
}

static brim_status settle_options(brim_sim_options *options) {
    const card *named;
    RETURN_IF_ERROR(choose_card(options, &named));
    uint64_t memory, devices, architecture, processors, no_mapping, no_peer_access;
    RETURN_IF_ERROR(choose_memory(options->memory, &memory));
    RETURN_IF_ERROR(choose(options->seed, "BRIM_SIM_SEED", 1, UINT64_MAX, &options->seed));
    RETURN_IF_ERROR(choose(options->devices, "BRIM_SIM_DEVICES", 2, MAX_DEVICES, &devices));
    RETURN_IF_ERROR(
        choose(options->architecture, "BRIM_SIM_ARCHITECTURE", 90, INT32_MAX, &architecture));
    RETURN_IF_ERROR(choose(options->multiprocessors, "BRIM_SIM_MULTIPROCESSORS",
                           named ? named->processors : 4, MAX_MULTIPROCESSORS, &processors));
    RETURN_IF_ERROR(choose(options->no_mapping, "BRIM_SIM_NO_MAPPING", 0, 1, &no_mapping));
    RETURN_IF_ERROR(
        choose(options->no_peer_access, "BRIM_SIM_NO_PEER_ACCESS", 0, 1, &no_peer_access));
    if (architecture != 75 && architecture != 80 && architecture != 90)
        return REFUSE(BRIM_ERROR_ARGUMENT,
                      "BRIM_SIM_ARCHITECTURE (or its option) is %d, not 75, 80 or 90",
                      (int)architecture);
    if (processors == 0)
        return REFUSE(BRIM_ERROR_ARGUMENT, "BRIM_SIM_MULTIPROCESSORS is 0, not 1 or more");
    options->memory = memory;
    options->devices = (int)devices;
    options->card = named ? named->name : NULL;
    options->architecture = named ? named->architecture : (int)architecture;
    options->multiprocessors = (int)processors;
    options->no_mapping = (int)no_mapping;
    options->no_peer_access = (int)no_peer_access;
    return BRIM_OK;
}

static void apply_options(const brim_sim_options *options) {
    sim.options = *options;
    sim.counts_bytes = options->memory != 0;
    int architecture = options->architecture;
    sim.card = card_named(options->card        ? options->card
                          : architecture == 75 ? "T4"
                          : architecture == 80 ? "A100"
                                               : "H100");
    if (!sim.counts_bytes)
        sim.options.memory = options->card ? (size_t)sim.card->gibibytes << 30 : DEFAULT_MEMORY;
    sim.random = options->seed;
    sim.configured = true;
}

int control_configure_once(void) {
    if (sim.configured)
        return 0;
    brim_sim_options options = {0};
    if (settle_options(&options) != BRIM_OK)
        return CUDA_ERROR_INVALID_VALUE;
    apply_options(&options);
    return 0;
}

brim_status brim_sim_configure(const brim_sim_options *options) {
    brim_sim_options settled = {0};
    if (options && options->size != sizeof *options &&
        options->size != offsetof(brim_sim_options, card))
        return REFUSE(BRIM_ERROR_ARGUMENT, "brim_sim_options.size is %zu, not %zu", options->size,
                      sizeof *options);
    if (options)
        memcpy(&settled, options, options->size);
    RETURN_IF_ERROR(settle_options(&settled));
    if (!sim_lock())
        return BRIM_ERROR_FORKED;
    queue_finish_device(NULL);
    for (int i = 0; i < MAX_DEVICES; i++)
        sim.devices[i].fault = CUDA_SUCCESS;
    memset(calls, 0, sizeof calls);
    all_calls = failed_calls = failure_count = 0;
    compilations = 0;
    sim.stalled = false;
    apply_options(&settled);
    sim_unlock();
    return BRIM_OK;
}

brim_status brim_sim_fail(const char *function, int64_t nth, int code, bool repeat) {
    int number = function_number(function);
    if (number == UNKNOWN_FUNCTION)
        return REFUSE(BRIM_ERROR_ARGUMENT, "the simulator has no function \"%.80s\"", function);
    if (nth < 1 || code == 0)
        return REFUSE(BRIM_ERROR_ARGUMENT,
                      "nth is %" PRId64 " and code %d, but calls count from 1 and 0 is success",
                      nth, code);
    if (!sim_lock())
        return BRIM_ERROR_FORKED;
    bool room = failure_count < MAX_FAILURES;
    if (room)
        failures[failure_count++] = (failure){number, code, nth, repeat};
    sim_unlock();
    return room ? BRIM_OK
                : REFUSE(BRIM_ERROR_TOO_LARGE, "%d failures are planned already", MAX_FAILURES);
}

int64_t brim_sim_stop_failing(void) {
    if (!sim_lock())
        return 0;
    int64_t failed = failed_calls;
    failed_calls = failure_count = 0;
    sim_unlock();
    return failed;
}

int64_t brim_sim_calls(const char *function) {
    if (function && strcmp(function, "compile") == 0)
        return compilations;
    int number = function_number(function);
    if (number == UNKNOWN_FUNCTION || !sim_lock())
        return -1;
    int64_t count = number == ANY_FUNCTION ? all_calls : calls[number];
    sim_unlock();
    return count;
}

void brim_sim_stall(bool stalled) {
    if (!sim_lock())
        return;
    sim.stalled = stalled;
    sim_unlock();
}

brim_status brim_sim_live(brim_sim_resources *resources) {
    if (!resources || resources->size != sizeof *resources)
        return REFUSE(BRIM_ERROR_ARGUMENT, "brim_sim_resources.size must be set to %zu",
                      sizeof *resources);
    if (!sim_lock())
        return BRIM_ERROR_FORKED;
    brim_sim_resources live = sim.live;
    sim_unlock();
    live.size = sizeof live;
    live.total = live.allocations + live.pinned_allocations + live.reservations + live.handles +
                 live.mappings + live.contexts + live.streams + live.events + live.modules +
                 live.graphs + live.user_objects + live.gemm_handles;
    *resources = live;
    return BRIM_OK;
}

const char *brim_sim_last_error(void) {
    return this_thread.message;
}
