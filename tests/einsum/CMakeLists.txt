brim_test(einsum PUBLIC)
brim_test(order PUBLIC SOURCES sample.c)
brim_test(network SOURCES sample.c ../contract/target.c LIBRARIES trials DEVICES cpu sim cuda)
