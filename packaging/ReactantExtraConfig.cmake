get_filename_component(ReactantExtra_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET ReactantExtra::ReactantExtra)
  add_library(ReactantExtra::ReactantExtra SHARED IMPORTED)
  set_target_properties(ReactantExtra::ReactantExtra PROPERTIES
    IMPORTED_LOCATION "${ReactantExtra_PREFIX}/lib/libReactantExtra.so.@VERSION@"
    IMPORTED_SONAME "libReactantExtra.so.@MAJOR@"
    INTERFACE_INCLUDE_DIRECTORIES "${ReactantExtra_PREFIX}/include")

  add_executable(ReactantExtra::command IMPORTED)
  set_target_properties(ReactantExtra::command PROPERTIES
    IMPORTED_LOCATION "${ReactantExtra_PREFIX}/bin/reactant-extra")
endif()
