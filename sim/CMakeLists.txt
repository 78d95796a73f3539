file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(brim_sim SHARED ${sources})
target_include_directories(brim_sim PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                    PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(brim_sim PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
# nodelete: callback threads and the fork handler must outlive a dlclose.
target_link_options(brim_sim PRIVATE -Wl,--version-script=${PROJECT_SOURCE_DIR}/src/exports.map
                                     -Wl,-z,nodelete -Wl,-z,defs)
set_target_properties(brim_sim PROPERTIES VERSION ${PROJECT_VERSION}
                                          SOVERSION ${PROJECT_VERSION_MAJOR})
brim_embed(brim_sim builtins_source kernel/machine.h builtins/core.cuh builtins/checks.cuh
           builtins/vectors.cuh builtins/math.cuh builtins/threads.cuh builtins/ptx.cuh)
