add_library(gpu_chain_samples STATIC EXCLUDE_FROM_ALL gpu_sample.c gpu_reference.c
            ../contract/target.c)
target_link_libraries(gpu_chain_samples PUBLIC chain_notation trials)

brim_test(chain_gpu LIBRARIES gpu_chain_samples DEVICES sim cuda)
brim_test(chain_gpu_source LIBRARIES gpu_chain_samples)

add_library(cpu_chain_arrays STATIC EXCLUDE_FROM_ALL cpu_arrays.c ../cpu/child.c)
target_link_libraries(cpu_chain_arrays PUBLIC trials)
brim_test(chain_cpu PUBLIC LIBRARIES cpu_chain_arrays)
brim_test(chain_cpu_programs PUBLIC LIBRARIES cpu_chain_arrays)
