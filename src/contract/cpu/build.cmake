set(cpu_folder ${CMAKE_CURRENT_LIST_DIR})
brim_isa_kernels(${cpu_folder}/kernels/isa)
set_source_files_properties(${cpu_folder}/loop_nest.c PROPERTIES COMPILE_OPTIONS "${portable_flags}")

# The cost model meets no NaN, and its fmin() and fmax() are then single instructions.
file(GLOB cost_model ${cpu_folder}/cost/*.c)
set_source_files_properties(${cost_model} ${cpu_folder}/elementwise.c ${cpu_folder}/dot.c
                            PROPERTIES COMPILE_OPTIONS "-ffinite-math-only;-fno-signed-zeros;-fno-trapping-math")
