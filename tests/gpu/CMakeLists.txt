brim_test(boxes SOURCES ../contract/target.c LIBRARIES trials DEVICES sim cuda)
brim_test(kernels_compile)
