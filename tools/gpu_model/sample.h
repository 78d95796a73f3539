/* The GPU's timings, as two tables in one folder. cases.tsv has the contractions, in the form that
 * `brim bench` reads. timings.tsv has a line for the GPU, and then one for each *sample*: one way
 * to compute one case, with its measured time. */
#ifndef BRIM_TOOLS_GPU_MODEL_SAMPLE_H
#define BRIM_TOOLS_GPU_MODEL_SAMPLE_H

#include "contract/gpu/box/box.h"
#include "contract/gpu/gett/gett.h"
#include "contract/gpu/repack/repack.h"
#include "contract/gpu/skinny/skinny.h"
#include "contract/gpu/wgmma/wgmma.h"

#include <stdio.h>

/* The strategies that have a fitted model. The first few are the values of box_kind. */
enum {
    SAMPLE_SKINNY = BOX_KIND_COUNT,
    SAMPLE_GETT,
    SAMPLE_WGMMA,
    SAMPLE_REPACK,
    SAMPLE_GEMM,
    SAMPLE_KIND_COUNT
};

typedef struct sample {
    int case_number; /* from 0 */
    double seconds;
    int kind;
    box_choice box;       /* for a box_kind */
    skinny_choice skinny; /* for SAMPLE_SKINNY */
    gett_choice gett;     /* for SAMPLE_GETT */
    wgmma_choice wgmma;   /* for SAMPLE_WGMMA */
    repack_choice repack; /* for SAMPLE_REPACK */
} sample;

/* The comments that open timings.tsv, and the GPU's line. */
void timings_print_opening(const device_properties *gpu, FILE *out);
bool timings_parse_device(const char *line, device_properties *gpu);

void sample_print(const sample *self, FILE *out);
bool sample_parse(const char *line, sample *out);

#endif
