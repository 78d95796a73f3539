# `cmake --install`. Every installed file finds the others by a relative path, so the tree can move.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/brim)
set(pkgconfig_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH headers_from_pkgconfig ${pkgconfig_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH libraries_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# Installs libTARGET.so, the CMake target brim::ALIAS, and TARGET.pc with dashes for underscores.
function(brim_install_library target alias description)
  cmake_parse_arguments(LIBRARY "" "CFLAGS;REQUIRES" "" ${ARGN})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${alias} INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} EXPORT brim INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  string(REPLACE _ - package ${target})
  configure_file(cmake/library.pc.in pkgconfig/${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/pkgconfig/${package}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
brim_install_library(brim brim "A tensor runtime for GPUs and CPUs")
brim_install_library(brim_sim sim "Control of Brim's simulated GPUs" REQUIRES brim)
brim_install_library(brim_tapp tapp "TAPP on Brim")
brim_install_library(brim_tapp_nohandle tapp_nohandle "TAPP on Brim, in the dialect with no handle"
                     CFLAGS -DBRIM_TAPP_NOHANDLE)

if(BRIM_HAS_FORTRAN)
  set(module_folder ${CMAKE_INSTALL_INCLUDEDIR}/brim/fortran)
  target_include_directories(brim_fortran INTERFACE $<INSTALL_INTERFACE:${module_folder}>)
  install(FILES ${PROJECT_BINARY_DIR}/modules/brim.mod ${PROJECT_BINARY_DIR}/modules/brim_tapp.mod
          DESTINATION ${module_folder})
  brim_install_library(brim_fortran fortran "Brim's Fortran modules"
                       CFLAGS "-I\${includedir}/brim/fortran" REQUIRES brim-tapp)
endif()

set_target_properties(brim_cli PROPERTIES EXPORT_NAME cli
                                          INSTALL_RPATH $ORIGIN/${libraries_from_command})
install(TARGETS brim_cli EXPORT brim)

install(EXPORT brim NAMESPACE brim:: FILE brim-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(brim-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/brim-config.cmake ${PROJECT_BINARY_DIR}/brim-config-version.cmake
        DESTINATION ${package_folder})
