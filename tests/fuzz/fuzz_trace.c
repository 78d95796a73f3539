/* Any bytes as an allocation trace. It must read the same as Windows saves it. What is accepted
 * frees each block once, and peaks where it says. */
#include "fuzz/fuzz.h"
#include "replay/trace.h"

#include <stdlib.h>

static void check_steps(const trace *read) {
    const trace_step **holders = calloc(read->slots, sizeof(const trace_step *));
    REQUIRE(holders);
    size_t live = 0, peak = 0, blocks = 0;
    for (const trace_step *step = read->steps; step < read->steps + read->count; step++) {
        REQUIRE(step->slot < read->slots && step->frees == (holders[step->slot] != NULL));
        live += step->frees ? -holders[step->slot]->bytes : step->bytes;
        blocks += step->frees ? -1 : 1;
        peak = live > peak ? live : peak;
        holders[step->slot] = step->frees ? NULL : step;
    }
    REQUIRE(blocks == 0 && peak == read->peak_live);
    free(holders);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    trace plain, windows;
    bool accepted = trace_read(fuzz_file(data, size), &plain);
    REQUIRE(trace_read(fuzz_file_from_windows(data, size), &windows) == accepted);
    if (accepted) {
        check_steps(&plain);
        REQUIRE(plain.count == windows.count);
        for (size_t i = 0; i < plain.count; i++)
            REQUIRE(plain.steps[i].slot == windows.steps[i].slot &&
                    plain.steps[i].bytes == windows.steps[i].bytes);
    }
    free(plain.steps);
    free(windows.steps);
    return 0;
}
