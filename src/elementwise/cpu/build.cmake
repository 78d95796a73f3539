if(BRIM_SANITIZE)
  set(pass_flags -DSTEP_LOOP=static) # one loop for all steps compiles far sooner
else()
  set(pass_flags -O2) # the kernels are unrolled and specialized by hand
endif()
brim_isa_kernels(${CMAKE_CURRENT_LIST_DIR}/isa -fno-math-errno ${pass_flags})
