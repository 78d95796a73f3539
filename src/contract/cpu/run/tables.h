/* Building the tables of offsets that a kernel reads, from the loops of a block. */
#ifndef BRIM_CONTRACT_CPU_RUN_TABLES_H
#define BRIM_CONTRACT_CPU_RUN_TABLES_H

#include "contract/cpu/blocking/blocking.h"

/* Lists one element for each point of `loops`. */
void table_of_elements(table *self, const loop_nest *loops);

/* Lists the vectors that cover `lanes`, at each point of `others`, which may be NULL. Each is
 * contiguous on every side that the method reads or writes in vectors. */
void table_of_vectors(table *self, const blocking *plan, const loop_nest *lanes,
                      const loop_nest *others);

/* The loops over D's modes, leaving out those of one role. */
void output_loops(const block_loops *loops, mode_role except, loop_nest *outputs);

#endif
