# Trials use the public API alone, so that the TAPP tests can share them.
add_library(trials STATIC EXCLUDE_FROM_ALL trial.c trial_draw.c ${PROJECT_SOURCE_DIR}/cli/elements.c)
target_include_directories(trials PUBLIC ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(trials PUBLIC test_support)

foreach(name random pitfalls refusals large in_place special_values)
  brim_test(contract_${name} SOURCES target.c LIBRARIES trials DEVICES cpu sim cuda)
endforeach()
brim_test(contract_waits SOURCES target.c LIBRARIES trials DEVICES sim cuda)
brim_test(contract_capture SOURCES target.c LIBRARIES trials DEVICES sim cuda)
