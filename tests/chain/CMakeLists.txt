add_library(gpu_chain_samples STATIC EXCLUDE_FROM_ALL gpu_sample.c gpu_reference.c
            ../contract/target.c)
target_link_libraries(gpu_chain_samples PUBLIC chain_notation trials)

brim_test(chain_gpu LIBRARIES gpu_chain_samples DEVICES sim cuda)
brim_test(chain_gpu_source LIBRARIES gpu_chain_samples)

add_library(chain_networks STATIC EXCLUDE_FROM_ALL arrays.c network.c ../cpu/child.c
            ../contract/target.c)
target_link_libraries(chain_networks PUBLIC trials)
target_include_directories(chain_networks PRIVATE ${PROJECT_SOURCE_DIR}/src)
brim_test(chain_cpu LIBRARIES chain_networks)
brim_test(chain_networks LIBRARIES chain_networks DEVICES cpu sim cuda)
brim_test(chain_programs LIBRARIES chain_networks DEVICES cpu sim cuda)
