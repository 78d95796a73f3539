brim_test(short_parts SOURCES ../contract/target.c LIBRARIES trials DEVICES cpu sim cuda)
brim_test(passes)
