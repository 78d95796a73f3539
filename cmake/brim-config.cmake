# find_package(brim [COMPONENTS fortran]). A component is any NAME of a target brim::NAME.

include(${CMAKE_CURRENT_LIST_DIR}/brim-targets.cmake)

foreach(brim_component IN LISTS brim_FIND_COMPONENTS)
  if(TARGET brim::${brim_component})
    set(brim_${brim_component}_FOUND TRUE)
  elseif(brim_FIND_REQUIRED_${brim_component})
    set(brim_FOUND FALSE)
    set(brim_NOT_FOUND_MESSAGE "this copy of Brim was built without the component ${brim_component}")
  endif()
endforeach()
