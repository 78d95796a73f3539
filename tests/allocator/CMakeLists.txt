if(TARGET brim_python AND NOT BRIM_SANITIZE)
  list(APPEND test_environment PYTHONPATH=${CMAKE_BINARY_DIR}/python)
  brim_pytest(allocator_sim)
  brim_pytest(allocator_gpu)
  set_tests_properties(allocator_gpu.py PROPERTIES RUN_SERIAL ON) # it fills the device
endif()
