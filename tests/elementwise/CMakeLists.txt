add_library(pass_samples STATIC EXCLUDE_FROM_ALL sample.c reference.c)
target_include_directories(pass_samples PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(pass_samples PUBLIC trials)

brim_test(elementwise SOURCES ../contract/target.c ../cpu/child.c LIBRARIES pass_samples
          DEVICES cpu sim cuda)
brim_test(elementwise_staged SOURCES ../contract/target.c LIBRARIES pass_samples DEVICES sim cuda)
brim_test(elementwise_compiles LIBRARIES pass_samples)
