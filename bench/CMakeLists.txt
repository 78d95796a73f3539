# Each NAME.c becomes bin/bench_NAME. They may call private functions, to time what lies below.
file(GLOB programs CONFIGURE_DEPENDS *.c)
foreach(program IN LISTS programs)
  get_filename_component(name ${program} NAME_WE)
  add_executable(bench_${name} ${program})
  target_link_libraries(bench_${name} PRIVATE brim_internal)
endforeach()
target_link_libraries(bench_scaling PRIVATE brim_readers)
