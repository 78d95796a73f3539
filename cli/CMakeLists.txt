file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(brim_cli ${sources})
target_link_libraries(brim_cli PRIVATE brim Threads::Threads ${CMAKE_DL_LIBS} m)
set_target_properties(brim_cli PROPERTIES OUTPUT_NAME brim)
