brim_test(launch SOURCES fixture.c DEVICES sim cuda)
brim_test(kernel_arguments SOURCES fixture.c DEVICES sim cuda)
brim_test(kernel_source SOURCES fixture.c DEVICES sim cuda)
brim_test(prelude SOURCES fixture.c DEVICES sim cuda)
brim_test(kernel_cache SOURCES fixture.c DEVICES sim cuda)
brim_test(disk_cache SOURCES fixture.c)
brim_test(nvrtc SOURCES fixture.c)

foreach(device sim cuda)
  add_test(NAME kernel_example.${device} COMMAND kernel ${device})
  set_tests_properties(kernel_example.${device} PROPERTIES ENVIRONMENT "${test_environment}")
endforeach()
set_tests_properties(kernel_example.cuda PROPERTIES SKIP_REGULAR_EXPRESSION
                                                    "no NVIDIA driver;NO_DEVICE;toolkit's stub")
