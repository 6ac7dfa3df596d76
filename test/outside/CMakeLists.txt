cmake_minimum_required(VERSION 3.13)
project(outside C CXX)
find_package(narrowblas 0.1 REQUIRED)
add_compile_options(-Wall -Wextra -pedantic -Werror)

foreach(library narrowblas static)
  add_executable(native-${library} native.cc)
  target_link_libraries(native-${library} narrowblas::${library})
endforeach()

foreach(library aocl aocl-static)
  add_executable(client-${library} client.c)
  target_link_libraries(client-${library} narrowblas::${library})
endforeach()

foreach(library mkl mkl-static)
  add_executable(client-${library} mkl_client.c)
  target_link_libraries(client-${library} narrowblas::${library})
endforeach()
