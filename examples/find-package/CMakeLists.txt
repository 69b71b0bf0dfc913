cmake_minimum_required(VERSION 3.20)
project(add LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(ReactantExtra 0.1 REQUIRED)
add_executable(add ../add.cpp)
target_link_libraries(add PRIVATE ReactantExtra::ReactantExtra)
