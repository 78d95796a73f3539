brim_test(workers SOURCES child.c)
brim_test(system)
brim_test(cpu_blocks SOURCES child.c LIBRARIES trials)
brim_test(cpu_choices SOURCES child.c)
brim_test(cpu_copies)
brim_test(cpu_elements)
brim_pytest(neon_loops)
brim_test(long_sums SOURCES child.c ../contract/target.c LIBRARIES trials)

brim_test(cpu_callers SOURCES child.c LIBRARIES trials)
find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  target_link_libraries(test_cpu_callers PRIVATE OpenMP::OpenMP_C)
endif()

brim_test(cpu_model PUBLIC SOURCES ../support/model_accuracy.c LIBRARIES cpu_model)
target_compile_definitions(test_cpu_model PRIVATE
                           TIMINGS_PATH="${PROJECT_SOURCE_DIR}/tools/cpu_model/timings.tsv")
