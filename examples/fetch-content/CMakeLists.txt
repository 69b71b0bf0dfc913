# Pass this repository's git URL as -DREPOSITORY=...
cmake_minimum_required(VERSION 3.20)
project(add LANGUAGES C)

include(FetchContent)
FetchContent_Declare(ReactantExtra GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
FetchContent_MakeAvailable(ReactantExtra)

add_executable(add ../add.c)
target_link_libraries(add PRIVATE ReactantExtra::ReactantExtra)
add_custom_command(TARGET add POST_BUILD COMMAND ReactantExtra::command install cpu)
