if(NOT BRIM_SANITIZE)
  add_dependencies(tests brim brim_sim brim_tapp brim_tapp_nohandle brim_cli)
  brim_pytest(api)
endif()
