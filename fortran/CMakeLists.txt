if(NOT BRIM_HAS_FORTRAN)
  return()
endif()

add_library(brim_fortran SHARED brim_tapp.f90 arrays.c)
add_library(brim::fortran ALIAS brim_fortran)
target_link_libraries(brim_fortran PUBLIC brim_tapp)
target_include_directories(brim_fortran INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/modules>)
# Last, since that folder also holds the standard headers of one C compiler.
set_source_files_properties(arrays.c PROPERTIES
                            COMPILE_OPTIONS "-idirafter;${BRIM_FORTRAN_BINDING_FOLDER}")
set_target_properties(brim_fortran PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}
                      Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
