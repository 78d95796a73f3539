set(cli ${PROJECT_SOURCE_DIR}/cli)
add_executable(box_model EXCLUDE_FROM_ALL main.c measure.c fit.c ${cli}/bench_case.c
               ${cli}/bench_draw.c ${cli}/bench_table.c ${cli}/cli.c ${cli}/lines.c)
target_include_directories(box_model PRIVATE ${cli})
target_link_libraries(box_model PRIVATE brim_internal)
