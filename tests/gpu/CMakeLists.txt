brim_test(box SOURCES choices.c ../contract/target.c LIBRARIES trials DEVICES sim cuda)
brim_test(skinny SOURCES choices.c ../contract/target.c LIBRARIES trials DEVICES sim cuda)
brim_test(gett SOURCES choices.c ../contract/target.c LIBRARIES trials DEVICES sim cuda)
brim_test(wgmma SOURCES choices.c ../contract/target.c LIBRARIES trials DEVICES sim cuda)
brim_test(repack SOURCES choices.c ../contract/target.c LIBRARIES trials DEVICES sim cuda)
brim_test(split_f32 SOURCES ../contract/target.c LIBRARIES trials brim_sim DEVICES sim cuda)
brim_test(ttgt SOURCES choices.c ../contract/target.c LIBRARIES trials DEVICES sim cuda)
brim_test(scratch SOURCES ../contract/target.c LIBRARIES trials DEVICES sim cuda)
brim_test(tuning SOURCES ../contract/target.c LIBRARIES trials brim_sim DEVICES sim cuda)
brim_test(without_cublas SOURCES ../contract/target.c LIBRARIES trials DEVICES sim cuda)
target_link_options(test_without_cublas PRIVATE -Wl,--wrap=platform_gemm)
brim_test(kernels_compile)
brim_test(cards_random LIBRARIES trials brim_sim DEVICES sim)
brim_test(cards LIBRARIES brim_sim DEVICES sim)
target_compile_definitions(test_cards PRIVATE TABLES="${PROJECT_SOURCE_DIR}/bench")
brim_test(gpu_model PUBLIC SOURCES ../support/model_accuracy.c LIBRARIES gpu_model)
target_compile_definitions(test_gpu_model PRIVATE
                           TIMINGS_FOLDER="${PROJECT_SOURCE_DIR}/tools/gpu_model/held_out")

# cuBLAS may read these only as it starts.
brim_test(gemm_precision SOURCES ../contract/target.c LIBRARIES trials DEVICES sim cuda)
set_property(TEST gemm_precision.sim gemm_precision.cuda APPEND PROPERTY ENVIRONMENT
             NVIDIA_TF32_OVERRIDE=1 CUBLAS_EMULATE_DOUBLE_PRECISION=1 CUBLAS_EMULATION_STRATEGY=eager
             CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT=23)

# Without asynchronous copies or tensor cores, as on sm_75.
add_test(NAME oldest_gpu.sim COMMAND test_contract_random sim every_strategy_agrees_with_the_reference)
set_tests_properties(oldest_gpu.sim PROPERTIES ENVIRONMENT
                     "${test_environment};BRIM_SIM_ARCHITECTURE=75;BRIM_TEST_STRATEGY=elementwise")
