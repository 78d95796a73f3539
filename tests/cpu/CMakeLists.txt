brim_test(workers SOURCES child.c)
brim_test(cpu_blocks SOURCES child.c LIBRARIES trials)
brim_test(cpu_elements)
