foreach(name buffer buffer_model buffer_views buffer_fork buffer_pitfalls scope routing workspace
             average statistics)
  brim_test(${name} SOURCES fixture.c LIBRARIES brim_sim DEVICES sim cuda)
endforeach()
brim_test(affinity SOURCES fixture.c LIBRARIES brim_sim DEVICES sim)
brim_test(buffer_faults SOURCES fixture.c LIBRARIES brim_sim DEVICES sim)
brim_test(timeline_names LIBRARIES brim_sim DEVICES sim)
brim_pytest(timeline)

foreach(device cpu sim)
  add_test(NAME solver_example.${device} COMMAND solver ${device})
  set_tests_properties(solver_example.${device} PROPERTIES ENVIRONMENT "${test_environment}")
endforeach()
