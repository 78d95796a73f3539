# brim_embed(TARGET SYMBOL FILE...) gives TARGET `const char SYMBOL[]`: the files' text, joined.
#
# A run-time compiler cannot see the source tree, so each line `#include "PATH"` is replaced by the
# text of src/PATH. That happens only where a file is first included, so the line may not be under
# an #if. #line directives let the compiler's log name the true file and line.

if(CMAKE_SCRIPT_MODE_FILE)
  cmake_policy(VERSION 3.20)

  # Appends a file to `text`, and all that it reads to `inputs`.
  function(append_file path name)
    list(APPEND inputs ${path})
    file(READ ${path} rest)
    set(line 1)
    string(APPEND text "#line 1 \"${name}\"\n")
    while(rest MATCHES "(^|\n)#include \"([^\"]+)\"\n")
      set(included ${CMAKE_MATCH_2})
      string(LENGTH "${CMAKE_MATCH_0}" length)
      string(FIND "${rest}" "${CMAKE_MATCH_0}" start)
      string(SUBSTRING "${rest}" 0 ${start} before)
      string(APPEND before "${CMAKE_MATCH_1}")
      math(EXPR end "${start} + ${length}")
      string(SUBSTRING "${rest}" ${end} -1 rest)
      string(APPEND text "${before}")
      if(NOT ${ROOT}/${included} IN_LIST inputs)
        append_file(${ROOT}/${included} ${included})
      endif()
      string(REGEX REPLACE "[^\n]" "" newlines "${before}")
      string(LENGTH "${newlines}" count)
      math(EXPR line "${line} + ${count} + 1")
      string(APPEND text "#line ${line} \"${name}\"\n")
    endwhile()
    set(text "${text}${rest}" PARENT_SCOPE)
    set(inputs ${inputs} PARENT_SCOPE)
  endfunction()

  set(text "")
  set(inputs "")
  foreach(path IN LISTS FILES)
    get_filename_component(name ${path} NAME)
    append_file(${path} ${name})
  endforeach()
  string(HEX "${text}" hex)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
  file(WRITE ${OUTPUT} "const char ${SYMBOL}[] = {${bytes}0};\n")
  string(REPLACE " " "\\ " rule "${OUTPUT}:;${inputs}")
  list(JOIN rule " " rule)
  file(WRITE ${OUTPUT}.d "${rule}\n")
  return()
endif()

function(brim_embed target symbol)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded/${symbol}.c)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE files)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DOUTPUT=${output} "-DFILES=${files}"
            -DROOT=${PROJECT_SOURCE_DIR}/src -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPFILE ${output}.d
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
