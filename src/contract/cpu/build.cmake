# Only the kernels' files may use instructions that the processor might lack.
set(cpu_folder ${CMAKE_CURRENT_LIST_DIR})
file(GLOB portable_kernels ${cpu_folder}/kernels/isa/portable_*.c)
file(GLOB avx2_kernels ${cpu_folder}/kernels/isa/avx2_*.c)
file(GLOB avx512_kernels ${cpu_folder}/kernels/isa/avx512_*.c)

set(portable_flags -O3 -ffp-contract=fast)
if(BRIM_SANITIZE)
  # Instrumented, the fully optimised kernels take minutes to compile.
  set(portable_flags -O1 -DUNROLLED=)
endif()
set(avx2_flags ${portable_flags} -mavx2 -mfma -mf16c -mbmi2)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512vl -mavx512bw -mavx512dq)

set_source_files_properties(${portable_kernels} ${cpu_folder}/loop_nest.c
                            PROPERTIES COMPILE_OPTIONS "${portable_flags}")
# The cost model meets no NaN, and its fmin() and fmax() are then single instructions.
file(GLOB cost_model ${cpu_folder}/cost/*.c)
set_source_files_properties(${cost_model} ${cpu_folder}/elementwise.c ${cpu_folder}/dot.c
                            PROPERTIES COMPILE_OPTIONS "-ffinite-math-only;-fno-signed-zeros;-fno-trapping-math")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(${avx2_kernels} PROPERTIES COMPILE_OPTIONS "${avx2_flags}")
  set_source_files_properties(${avx512_kernels} PROPERTIES COMPILE_OPTIONS "${avx512_flags}")
else()
  set_source_files_properties(${avx2_kernels} ${avx512_kernels} PROPERTIES HEADER_FILE_ONLY ON)
endif()

# Fuzzing learns nothing from the arithmetic, which takes Clang many minutes to instrument.
if(BRIM_FUZZ)
  file(GLOB arithmetic ${cpu_folder}/kernels/isa/*.c)
  set_property(SOURCE ${arithmetic} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all -O0)
endif()
