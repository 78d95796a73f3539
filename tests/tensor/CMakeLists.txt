brim_test(overlap)
