/* A user's kernel as text: what they gave, and what Brim writes around it for the compiler. */
#ifndef BRIM_KERNEL_SOURCE_SOURCE_H
#define BRIM_KERNEL_SOURCE_SOURCE_H

#include "kernel/compile/compile.h"
#include "kernel/source/declaration.h"

typedef struct kernel_source {
    char *name;
    char *signature; /* NULL for a generic kernel */
    char *text;      /* the user's definitions and source, with their own line numbers */
    char **options;  /* all but the definitions; ends with NULL */
    bool includes_files;
    declaration declared; /* points into the signature or the text */
} kernel_source;

/* Checks and copies. Call kernel_source_free() after a failure too. */
brim_status kernel_source_read(const char *user_text, const char *name,
                               const brim_kernel_options *given, kernel_source *source);
void kernel_source_free(kernel_source *source);

/* Each makes a recipe that borrows from `source`, and whose text the caller frees. */

/* For the kernel that the signature declares. */
brim_status kernel_source_declared(const kernel_source *source, kernel_recipe *recipe);

/* For the specialisation that takes `arguments`; or, if there is none, for a stand-in whose one
 * parameter is of KIND_NO_MATCH. */
brim_status kernel_source_specialised(const kernel_source *source,
                                      const kernel_parameter *arguments, int count,
                                      kernel_recipe *recipe);

/* For the specialisation whose first template argument is `type`. */
brim_status kernel_source_instance(const kernel_source *source, int type, kernel_recipe *recipe);

#endif
