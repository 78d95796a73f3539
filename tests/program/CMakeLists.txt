brim_test(short_parts SOURCES ../contract/target.c LIBRARIES trials DEVICES cpu sim cuda)
brim_test(passes)
brim_test(rewrites PUBLIC SOURCES workload.c)
brim_test(program_runs PUBLIC SOURCES workload.c LIBRARIES brim_sim DEVICES cpu sim cuda)
