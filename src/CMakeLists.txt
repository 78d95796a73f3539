file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(brim_objects OBJECT ${sources})
target_include_directories(brim_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(brim_objects PRIVATE BRIM_VERSION="${PROJECT_VERSION}"
                           BRIM_SIM_FILE="$<TARGET_SONAME_FILE_NAME:brim_sim>")
target_link_libraries(brim_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

# A folder that embeds kernels or needs flags of its own says so in its build.cmake.
include(${PROJECT_SOURCE_DIR}/cmake/isa.cmake)
file(GLOB_RECURSE folder_rules CONFIGURE_DEPENDS build.cmake)
foreach(rules IN LISTS folder_rules)
  include(${rules})
endforeach()

add_library(brim SHARED)
target_link_libraries(brim PRIVATE brim_objects)
add_library(brim::brim ALIAS brim)
target_include_directories(brim PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# nodelete: worker threads and fork handlers must outlive a dlclose.
target_link_options(brim PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                 -Wl,-z,nodelete -Wl,-Bsymbolic-functions)
set_target_properties(brim PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# The same code with nothing hidden, for tests.
add_library(brim_internal STATIC EXCLUDE_FROM_ALL)
target_link_libraries(brim_internal PUBLIC brim_objects)
