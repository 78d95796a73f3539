add_library(sim_rig STATIC EXCLUDE_FROM_ALL rig.c)
target_link_libraries(sim_rig PUBLIC test_support brim_internal brim_sim)

# What runs on cuda too is how the simulator is known to be like the real thing.
brim_test(sim_driver LIBRARIES sim_rig DEVICES sim cuda)
brim_test(sim_capture LIBRARIES sim_rig DEVICES sim cuda)
brim_test(sim_builtins LIBRARIES sim_rig DEVICES sim cuda)
brim_test(sim_gemm LIBRARIES sim_rig DEVICES sim cuda)
brim_test(sim_hopper LIBRARIES sim_rig DEVICES sim cuda)
brim_test(sim_order LIBRARIES sim_rig DEVICES sim)
brim_test(sim_control LIBRARIES sim_rig DEVICES sim)
brim_test(sim_faults LIBRARIES sim_rig DEVICES sim)
brim_test(sim_blocks PUBLIC LIBRARIES brim_sim DEVICES sim)

brim_embed(test_sim_builtins builtins_kernels ../../src/contract/gpu/device/ptx.cuh builtins.cu)
brim_embed(test_sim_faults faulty_kernels faults.h faults.cu)
brim_embed(test_sim_hopper hopper_kernels ../../src/kernel/source/prelude.cuh hopper.h hopper.cu)
