# cpu_model is the library that refit.py loads, and cpu_measure the program that gather.py runs.
add_library(cpu_model SHARED EXCLUDE_FROM_ALL model.c timings.c)
target_include_directories(cpu_model PUBLIC ..)
target_link_libraries(cpu_model PRIVATE training)

add_executable(cpu_measure EXCLUDE_FROM_ALL measure.c cases.c timings.c)
target_link_libraries(cpu_measure PRIVATE training)
add_dependencies(cpu_model cpu_measure)
