brim_test(language PUBLIC)
target_compile_definitions(test_language PRIVATE FORMAT_1="${CMAKE_CURRENT_SOURCE_DIR}/format_1.brim")
