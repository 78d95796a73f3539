brim_test(einsum PUBLIC)
