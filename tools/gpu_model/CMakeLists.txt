# cost_models/fit_gpu.py loads the library gpu_model, and runs the program gpu_measure.
add_library(gpu_model SHARED EXCLUDE_FROM_ALL model.c sample.c)
target_include_directories(gpu_model PUBLIC ..)
target_link_libraries(gpu_model PRIVATE training)

add_executable(gpu_measure EXCLUDE_FROM_ALL measure.c sample.c)
target_link_libraries(gpu_measure PRIVATE training)
add_dependencies(gpu_model gpu_measure)
