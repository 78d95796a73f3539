#include "program/passes/passes.h"

#include "base/error.h"
#include "base/integer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    brim_status (*run)(program *self, pass_context *context);
} PASSES[] = {
    {"find_lifetimes", pass_find_lifetimes}, /* which slicing reads */
    {"slice", pass_slice},
    {"accumulate", pass_accumulate},
    {"add_stand_in", pass_add_stand_in},
    {"lay_out", pass_lay_out},
    {"find_lifetimes", pass_find_lifetimes},
    {"check", pass_check},
};

static brim_status print_after(const char *stage, const program *self) {
    text out = {0};
    char *printed;
    text_append(&out, "after %s:\n", stage);
    program_print(self, &out);
    TRY(text_finish(&out, &printed));
    (void)fputs(printed, stderr);
    free(printed);
    return BRIM_OK;
}

brim_status passes_run(program *self, pass_context *context) {
    const char *setting = getenv("BRIM_PRINT_PASSES");
    bool prints = setting && strcmp(setting, "1") == 0;
    if (setting && *setting && !prints && strcmp(setting, "0") != 0)
        return fail(BRIM_ERROR_ARGUMENT, "BRIM_PRINT_PASSES is \"%.40s\"; set it to 0 or 1",
                    setting);
    if (prints)
        TRY(print_after("lowering", self));
    for (int i = 0; i < COUNT_OF(PASSES); i++) {
        TRY(PASSES[i].run(self, context));
        if (prints)
            TRY(print_after(PASSES[i].name, self));
    }
    return BRIM_OK;
}

brim_status pass_blame(const program *self, const node *culprit, brim_status status) {
    if (status != BRIM_ERROR_TOO_LARGE || self->input_count <= 2 || culprit->step == NONE)
        return status;
    return fail_within(status, "step %d of the order", culprit->step);
}
