# Enables Fortran and sets BRIM_HAS_FORTRAN if there is a compiler that can pass C descriptors.

set(BRIM_FORTRAN AUTO CACHE STRING "Build the Fortran module: ON, OFF, or AUTO for where it can be")
set(BRIM_HAS_FORTRAN FALSE)
if(NOT BRIM_FORTRAN OR SKBUILD)
  return()
endif()

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
  include(CheckSourceCompiles)
  check_source_compiles(Fortran "
    interface
      subroutine takes_descriptors(array, text) bind(c)
        type(*), optional :: array(..)
        character(len=*) :: text
      end subroutine
    end interface
    end" BRIM_FORTRAN_PASSES_DESCRIPTORS SRC_EXT f90)
  # The descriptor's layout is the Fortran compiler's own.
  find_path(BRIM_FORTRAN_BINDING_FOLDER ISO_Fortran_binding.h NO_DEFAULT_PATH
            HINTS ${CMAKE_Fortran_IMPLICIT_INCLUDE_DIRECTORIES}
                  ${CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES}
            PATH_SUFFIXES include)
endif()

if(BRIM_FORTRAN_PASSES_DESCRIPTORS AND BRIM_FORTRAN_BINDING_FOLDER)
  set(BRIM_HAS_FORTRAN TRUE)
  if(CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
    add_compile_options("$<$<COMPILE_LANGUAGE:Fortran>:-std=f2018;-Wall;-Wextra>")
  endif()
else()
  set(lack "The Fortran module needs a Fortran 2018 compiler, such as gfortran 12")
  if(BRIM_FORTRAN STREQUAL AUTO)
    message(STATUS "${lack}, so it is left out")
  else()
    message(FATAL_ERROR "${lack}")
  endif()
endif()
