# This folder also builds by itself, against an installed Brim.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.20)
  project(brim_examples LANGUAGES C CXX)
  find_package(brim 0.2 REQUIRED)
  if(TARGET brim::fortran)
    enable_language(Fortran)
  endif()

  # Brim's own build needs no C++ compiler, so it leaves this one out.
  add_executable(axpy axpy.cpp)
  target_compile_features(axpy PRIVATE cxx_std_17)
  target_link_libraries(axpy PRIVATE brim::brim)
endif()

foreach(name demo kernel power solver)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE brim::brim m)
endforeach()

find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(slices_mpi slices_mpi.c)
  target_link_libraries(slices_mpi PRIVATE brim::brim MPI::MPI_C m)
endif()

add_executable(tapp_product tapp_product.c)
target_link_libraries(tapp_product PRIVATE brim::tapp)
add_executable(tapp_product_nohandle tapp_product.c)
target_link_libraries(tapp_product_nohandle PRIVATE brim::tapp_nohandle)

if(TARGET brim::fortran)
  foreach(name ladder mp2)
    add_executable(${name} ${name}.f90)
    target_link_libraries(${name} PRIVATE brim::fortran)
  endforeach()
endif()
