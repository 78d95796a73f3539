add_library(gpu_chain_samples STATIC EXCLUDE_FROM_ALL gpu_sample.c gpu_reference.c
            ../contract/target.c)
target_link_libraries(gpu_chain_samples PUBLIC chain_notation trials)

brim_test(chain_gpu LIBRARIES gpu_chain_samples DEVICES sim cuda)
brim_test(chain_gpu_source LIBRARIES gpu_chain_samples)
