if(NOT BRIM_HAS_FORTRAN)
  return()
endif()

set(c_sources arrays.c descriptors.c errors.c programs.c)
add_library(brim_fortran SHARED brim_tapp.f90 brim.f90 ${c_sources})
add_library(brim::fortran ALIAS brim_fortran)
target_link_libraries(brim_fortran PUBLIC brim_tapp PRIVATE brim)
target_include_directories(brim_fortran INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/modules>)
# Last, since that folder also holds the standard headers of one C compiler.
set_source_files_properties(${c_sources} PROPERTIES
                            COMPILE_OPTIONS "-idirafter;${BRIM_FORTRAN_BINDING_FOLDER}")
set_target_properties(brim_fortran PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}
                      Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
