add_library(cpu_chain_arrays STATIC EXCLUDE_FROM_ALL cpu_arrays.c ../cpu/child.c)
target_link_libraries(cpu_chain_arrays PUBLIC trials)
brim_test(chain_cpu PUBLIC LIBRARIES cpu_chain_arrays)
brim_test(chain_cpu_programs PUBLIC LIBRARIES cpu_chain_arrays)
