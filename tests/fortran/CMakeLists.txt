if(NOT BRIM_HAS_FORTRAN)
  add_test(NAME fortran COMMAND ${CMAKE_COMMAND} -E echo "skipped: the Fortran module is not built")
  set_tests_properties(fortran PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

brim_test(fortran PUBLIC MAIN test_fortran.f90 LIBRARIES brim_fortran DEVICES cpu sim cuda)
