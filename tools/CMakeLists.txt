# The programs that fit the cost models. They are built with the tests, to keep them compiling.
set(cli ${PROJECT_SOURCE_DIR}/cli)
add_library(training STATIC EXCLUDE_FROM_ALL training/regular.c training/training.c
            ${cli}/bench/case.c
            ${cli}/bench/draw.c ${cli}/bench/program_case.c ${cli}/bench/rows.c
            ${cli}/bench/table.c ${cli}/cli.c ${cli}/files/lines.c)
target_include_directories(training PUBLIC training ${cli})
target_link_libraries(training PUBLIC brim_internal)

add_subdirectory(cpu_model)
add_subdirectory(gpu_model)
add_subdirectory(chain_model)
