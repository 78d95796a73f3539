brim_test(tiled_random SOURCES watch.c LIBRARIES trials DEVICES sim cuda)
brim_test(tiled_room PUBLIC SOURCES watch.c LIBRARIES trials brim_sim brim_tapp DEVICES sim)
brim_test(network_room PUBLIC SOURCES watch.c LIBRARIES trials DEVICES sim)
brim_test(progress SOURCES watch.c LIBRARIES trials DEVICES cpu sim cuda)
