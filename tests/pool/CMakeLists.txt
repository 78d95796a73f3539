add_library(pool_fixture STATIC EXCLUDE_FROM_ALL fixture.c)
target_link_libraries(pool_fixture PUBLIC test_support brim_internal brim_sim)

brim_test(pool LIBRARIES pool_fixture DEVICES cpu sim cuda)
brim_test(pool_host LIBRARIES pool_fixture)
brim_test(pool_mapping LIBRARIES pool_fixture DEVICES sim cuda)
brim_test(pool_streams LIBRARIES pool_fixture DEVICES sim cuda)
brim_test(pool_capture LIBRARIES pool_fixture DEVICES sim cuda)
brim_test(pool_raw LIBRARIES pool_fixture DEVICES sim cuda)
brim_test(pool_errors LIBRARIES pool_fixture DEVICES sim)
brim_test(pool_threads LIBRARIES pool_fixture DEVICES cpu sim cuda)
brim_pytest(replay)

# It fills the whole device.
set_tests_properties(pool_mapping.cuda PROPERTIES RUN_SERIAL ON)
