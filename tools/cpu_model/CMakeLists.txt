# cost_models/fit_cpu.py loads the library cpu_model, and gather.py runs the program cpu_measure.
add_library(cpu_model SHARED EXCLUDE_FROM_ALL model.c timings.c)
target_include_directories(cpu_model PUBLIC ..)
target_link_libraries(cpu_model PRIVATE training)

add_executable(cpu_measure EXCLUDE_FROM_ALL measure.c cases.c timings.c)
target_link_libraries(cpu_measure PRIVATE training)
add_dependencies(cpu_model cpu_measure)
