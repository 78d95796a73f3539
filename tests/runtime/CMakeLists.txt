brim_test(plan_cache LIBRARIES brim_sim DEVICES cpu sim cuda)
target_link_options(test_plan_cache PRIVATE -Wl,--wrap=plan_create)
