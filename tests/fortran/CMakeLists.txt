if(NOT BRIM_HAS_FORTRAN)
  add_test(NAME fortran COMMAND ${CMAKE_COMMAND} -E echo "skipped: the Fortran module is not built")
  set_tests_properties(fortran PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

add_library(fortran_checks STATIC EXCLUDE_FROM_ALL checks.f90)
target_link_libraries(fortran_checks PUBLIC brim_fortran)

brim_test(fortran PUBLIC MAIN test_fortran.f90 LIBRARIES fortran_checks DEVICES cpu sim cuda)
brim_test(fortran_programs PUBLIC MAIN test_fortran_programs.f90 LIBRARIES fortran_checks
          DEVICES cpu sim cuda)
