# For FetchContent and add_subdirectory. It builds with cargo, and gives the same targets as the
# archive's find_package(ReactantExtra).
cmake_minimum_required(VERSION 3.20)
project(ReactantExtra LANGUAGES NONE)

find_program(CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)
set(REACTANT_EXTRA_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/target" CACHE PATH "Where cargo builds")

set(release "${REACTANT_EXTRA_TARGET_DIR}/release")
set(library "${release}/${CMAKE_SHARED_LIBRARY_PREFIX}ReactantExtra${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(command "${release}/reactant-extra${CMAKE_EXECUTABLE_SUFFIX}")

add_custom_target(reactant-extra-build
  COMMAND "${CARGO}" build --release --locked --target-dir "${REACTANT_EXTRA_TARGET_DIR}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  BYPRODUCTS "${library}" "${command}"
  USES_TERMINAL VERBATIM)

add_library(ReactantExtra::ReactantExtra SHARED IMPORTED GLOBAL)
set_target_properties(ReactantExtra::ReactantExtra PROPERTIES
  IMPORTED_LOCATION "${library}"
  IMPORTED_IMPLIB "${library}.lib"
  IMPORTED_NO_SONAME TRUE
  INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/include")
add_dependencies(ReactantExtra::ReactantExtra reactant-extra-build)

add_executable(ReactantExtra::command IMPORTED GLOBAL)
set_target_properties(ReactantExtra::command PROPERTIES IMPORTED_LOCATION "${command}")
add_dependencies(ReactantExtra::command reactant-extra-build)
