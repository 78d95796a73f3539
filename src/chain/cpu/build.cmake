set(product_flags)
if(BRIM_SANITIZE)
  set(product_flags -DTILE_LOOP=static) # one loop for all tiles compiles far sooner
endif()
brim_isa_kernels(${CMAKE_CURRENT_LIST_DIR}/kernels/isa ${product_flags})
