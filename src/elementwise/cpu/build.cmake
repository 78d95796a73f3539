# The flags of each instruction set come from contract/cpu/build.cmake, which is read first.
foreach(isa portable avx2 avx512)
  file(GLOB pass_kernels ${CMAKE_CURRENT_LIST_DIR}/isa/${isa}_*.c)
  set(pass_flags ${${isa}_flags} -fno-math-errno)
  if(BRIM_SANITIZE)
    list(APPEND pass_flags -DSTEP_LOOP=static) # one loop for all steps compiles far sooner
  else()
    list(APPEND pass_flags -O2) # they are unrolled and specialized by hand
  endif()
  if(BRIM_FUZZ)
    list(APPEND pass_flags -fno-sanitize=all -O0)
  endif()
  if(isa STREQUAL portable OR CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set_source_files_properties(${pass_kernels} PROPERTIES COMPILE_OPTIONS "${pass_flags}")
  else()
    set_source_files_properties(${pass_kernels} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endforeach()
