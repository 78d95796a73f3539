#include "sample.h"

#include "contract/gpu/strategies.h"
#include "device/cards.h"

#include <stdlib.h>
#include <string.h>

static const strategy *const STRATEGIES[SAMPLE_KIND_COUNT] = {[BOX_ELEMENTWISE] =
                                                                  &box_elementwise_strategy,
                                                              [BOX_MMA] = &box_mma_strategy,
                                                              [BOX_MMA_WS] = &box_mma_ws_strategy,
                                                              [SAMPLE_SKINNY] = &skinny_strategy,
                                                              [SAMPLE_GETT] = &gett_strategy,
                                                              [SAMPLE_WGMMA] = &wgmma_strategy,
                                                              [SAMPLE_REPACK] = &repack_strategy,
                                                              [SAMPLE_GEMM] = &gemm_strategy};

void timings_print_opening(const device_properties *gpu, FILE *out) {
    fputs("# Written by `tools/cost_models/fit_gpu.py --measure`. The first line has the GPU's\n"
          "# architecture, SMs, shared memory for a block and an SM, L2, clock, bandwidth, f64\n"
          "# slowdown and name. Each other has a case's number in cases.tsv, microseconds, the\n"
          "# strategy, and its choice:\n"
          "#   box kernels  threads stages jobs_per_block split_waves flags tile, where the flags\n"
          "#                are direct, packed, shifted, swap and hints\n"
          "#   skinny       swap lines[2] first_held[2]\n"
          "#   gett         swap favoured row_warps fragments[2] pattern[2] stages splits\n"
          "#                through_l1[2] prefetches has_tail\n"
          "#   wgmma        step_products panel_lines[2] panels[2] entries buffers splits stores\n"
          "#                flags, which are swap, longest_lead[2], inner_batch, evicts and\n"
          "#                is_dynamic\n"
          "#   repack       images split_waves flags tile, where the flags are swap, packs[2],\n"
          "#                bulk[2], holds_b, evicts and prefetches\n"
          "# A choice that lacks its last few fields has 0 for them, but 1 for `prefetches`.\n",
          out);
    fprintf(out, "%d %d %d %d %d %.6g %.6g %d %s\n", gpu->architecture, gpu->processors,
            gpu->max_shared_per_block, gpu->shared_per_processor, gpu->l2_bytes, gpu->clock_hz,
            gpu->memory_bytes_per_second, gpu->f64_slowdown, gpu->model);
}

bool timings_parse_device(const char *line, device_properties *gpu) {
    int count =
        sscanf(line, "%d %d %d %d %d %lf %lf %d %127[^\n]", &gpu->architecture, &gpu->processors,
               &gpu->max_shared_per_block, &gpu->shared_per_processor, &gpu->l2_bytes,
               &gpu->clock_hz, &gpu->memory_bytes_per_second, &gpu->f64_slowdown, gpu->model);
    card_find_rates(gpu);
    return count == 9 && gpu->processors > 0;
}

static void print_tile(const int *tile, int most, FILE *out) {
    for (int i = 0; i < most && tile[i]; i++)
        fprintf(out, "%c%d", i ? 'x' : ' ', tile[i]);
}

void sample_print(const sample *self, FILE *out) {
    const box_choice *box = &self->box;
    const gett_choice *gett = &self->gett;
    fprintf(out, "%d\t%.4g\t%s", self->case_number, self->seconds * 1e6,
            STRATEGIES[self->kind]->name);
    if (self->kind == SAMPLE_SKINNY) {
        const skinny_choice *own = &self->skinny;
        fprintf(out, "\t%d %d %d %d %d", own->swap, own->lines[0], own->lines[1],
                own->first_held[0], own->first_held[1]);
    } else if (self->kind == SAMPLE_GETT) {
        fprintf(out, "\t%d %d %d %d %d %d %d %d %d %d %d %d %d", gett->swap, gett->favoured,
                gett->row_warps, gett->fragments[0], gett->fragments[1], gett->pattern[0],
                gett->pattern[1], gett->stages, gett->splits, gett->through_l1[0],
                gett->through_l1[1], gett->prefetches, gett->has_tail);
    } else if (self->kind == SAMPLE_WGMMA) {
        const wgmma_choice *own = &self->wgmma;
        fprintf(out, "\t%d %d %d %d %d %d %d %d %d %d%d%d%d%d%d", own->step_products,
                own->panel_lines[0], own->panel_lines[1], own->panels[0], own->panels[1],
                own->entries, own->buffers, own->splits, own->stores, own->grouping.swap,
                own->grouping.longest_lead[0], own->grouping.longest_lead[1], own->inner_batch,
                own->evicts, own->is_dynamic);
    } else if (self->kind == SAMPLE_REPACK) {
        const repack_choice *own = &self->repack;
        fprintf(out, "\t%d %d %d%d%d%d%d%d%d%d", own->images, own->split_waves, own->swap,
                own->packs[0], own->packs[1], own->bulk[0], own->bulk[1], own->holds_b, own->evicts,
                own->prefetches);
        print_tile(own->tile, REPACK_MAX_MODES, out);
    } else if (self->kind != SAMPLE_GEMM) {
        fprintf(out, "\t%d %d %d %d %d%d%d%d%d", box->threads, box->stages, box->jobs_per_block,
                box->split_waves, box->direct, box->packed, box->shifted, box->swap, box->hints);
        print_tile(box->tile, PROBLEM_MAX_MODES, out);
    }
    fputc('\n', out);
}

static bool parse_tile(const char *words, int *tile, int most) {
    for (int i = 0; i < most && *words == (i ? 'x' : ' '); i++) {
        char *end;
        tile[i] = (int)strtol(words + 1, &end, 10);
        words = end;
    }
    return !*words;
}

static bool parse_box(const char *words, box_choice *out) {
    char flags[6];
    int used;
    if (sscanf(words, "%d %d %d %d %5[01]%n", &out->threads, &out->stages, &out->jobs_per_block,
               &out->split_waves, flags, &used) != 5 ||
        strlen(flags) < 4)
        return false;
    out->hints = flags[4] == '1';
    out->direct = flags[0] == '1';
    out->packed = flags[1] == '1';
    out->shifted = flags[2] == '1';
    out->swap = flags[3] == '1';
    return parse_tile(words + used, out->tile, PROBLEM_MAX_MODES) && out->threads >= 32 &&
           out->stages > 0 && !(out->swap && out->kind == BOX_ELEMENTWISE);
}

static bool parse_skinny(const char *words, skinny_choice *out) {
    int swap;
    if (sscanf(words, "%d %d %d %d %d", &swap, &out->lines[0], &out->lines[1], &out->first_held[0],
               &out->first_held[1]) != 5)
        return false;
    out->swap = swap;
    return out->first_held[0] >= 0 && out->first_held[1] >= 0;
}

static bool parse_gett(const char *words, gett_choice *out) {
    unsigned swap, favoured, patterns[2], through_l1[2], prefetches = 1, has_tail = 0;
    if (sscanf(words, "%u %u %d %d %d %u %u %d %d %u %u %u %u", &swap, &favoured, &out->row_warps,
               &out->fragments[0], &out->fragments[1], &patterns[0], &patterns[1], &out->stages,
               &out->splits, &through_l1[0], &through_l1[1], &prefetches, &has_tail) < 11)
        return false;
    out->prefetches = prefetches;
    out->has_tail = has_tail;
    out->swap = swap;
    out->through_l1[0] = through_l1[0];
    out->through_l1[1] = through_l1[1];
    out->favoured = (int)favoured;
    out->pattern[0] = patterns[0];
    out->pattern[1] = patterns[1];
    return favoured < OPERAND_COUNT && patterns[0] < PATTERN_COUNT && patterns[1] < PATTERN_COUNT &&
           out->row_warps > 0 && out->fragments[0] > 0 && out->fragments[1] > 0 && out->splits > 0;
}

static bool parse_wgmma(const char *words, wgmma_choice *out) {
    char flags[7];
    unsigned stores;
    if (sscanf(words, "%d %d %d %d %d %d %d %d %u %6[01]", &out->step_products,
               &out->panel_lines[0], &out->panel_lines[1], &out->panels[0], &out->panels[1],
               &out->entries, &out->buffers, &out->splits, &stores, flags) != 10 ||
        strlen(flags) < 5 || stores >= WGMMA_STORES_COUNT)
        return false;
    out->grouping = (wgmma_grouping){flags[0] == '1', {flags[1] == '1', flags[2] == '1'}};
    out->inner_batch = flags[3] == '1';
    out->evicts = flags[4] == '1';
    out->is_dynamic = flags[5] == '1';
    out->stores = stores;
    return out->step_products > 0 && out->panel_lines[0] > 0 && out->panel_lines[1] > 0 &&
           out->panels[0] > 0 && out->panels[1] > 0 && out->entries > 0 && out->splits > 0;
}

static bool parse_repack(const char *words, repack_choice *out) {
    char flags[9];
    int used;
    if (sscanf(words, "%d %d %8[01]%n", &out->images, &out->split_waves, flags, &used) != 3 ||
        strlen(flags) != 8)
        return false;
    out->swap = flags[0] == '1';
    out->packs[0] = flags[1] == '1';
    out->packs[1] = flags[2] == '1';
    out->bulk[0] = flags[3] == '1';
    out->bulk[1] = flags[4] == '1';
    out->holds_b = flags[5] == '1';
    out->evicts = flags[6] == '1';
    out->prefetches = flags[7] == '1';
    return parse_tile(words + used, out->tile, REPACK_MAX_MODES) && out->images >= 0;
}

bool sample_parse(const char *line, sample *out) {
    char name[32];
    int used;
    *out = (sample){0};
    if (sscanf(line, "%d %lf %31s%n", &out->case_number, &out->seconds, name, &used) != 3 ||
        !(out->seconds > 0))
        return false;
    out->seconds *= 1e-6;
    while (out->kind < SAMPLE_KIND_COUNT && strcmp(name, STRATEGIES[out->kind]->name) != 0)
        out->kind++;
    if (out->kind < BOX_KIND_COUNT) {
        out->box.kind = (box_kind)out->kind;
        return parse_box(line + used, &out->box);
    }
    if (out->kind == SAMPLE_SKINNY)
        return parse_skinny(line + used, &out->skinny);
    if (out->kind == SAMPLE_REPACK)
        return parse_repack(line + used, &out->repack);
    if (out->kind == SAMPLE_WGMMA)
        return parse_wgmma(line + used, &out->wgmma);
    return out->kind == SAMPLE_GETT ? parse_gett(line + used, &out->gett)
                                    : out->kind == SAMPLE_GEMM;
}
