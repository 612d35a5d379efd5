# Builds the Python extension `_C` from src/host, and one library of kernels for each instruction
# set from all other sources. Separate libraries keep one set's inline code out of another's.
cmake_minimum_required(VERSION 3.20)

# The kernels use vector extensions, which Microsoft's compiler lacks. Clang is often not on the
# PATH, so look where LLVM's installer and Visual Studio's put it.
if(CMAKE_HOST_WIN32 AND NOT DEFINED ENV{CXX})
  set(llvm VC/Tools/Llvm/x64)
  if("$ENV{PROCESSOR_ARCHITECTURE}" STREQUAL "ARM64")
    set(llvm VC/Tools/Llvm/ARM64)
  endif()
  set(folders)
  foreach(variable "ProgramFiles" "ProgramFiles(x86)")
    file(TO_CMAKE_PATH "$ENV{${variable}}" programs)
    file(GLOB found "${programs}/LLVM/bin" "${programs}/Microsoft Visual Studio/*/*/${llvm}/bin")
    list(APPEND folders ${found})
  endforeach()
  find_program(CMAKE_CXX_COMPILER clang++ PATHS ${folders} REQUIRED)
endif()

project(lucid LANGUAGES CXX)

option(LUCID_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" LUCID_X86)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi)
add_compile_options(-ffp-contract=fast -fno-math-errno -fno-strict-aliasing)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND LUCID_X86)
  # GCC would clear and copy small structs with `rep` instructions, which are slow to start.
  add_compile_options(-mstringop-strategy=libcall)
endif()
if(WIN32)
  # Link the C++ library in, since Python does not look for libraries on the PATH.
  set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreaded)
  if(MINGW)
    add_link_options(-static -pthread)
  endif()
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _USE_MATH_DEFINES)
  add_compile_options(-fno-delayed-template-parsing)
endif()
if(LUCID_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_definitions(LUCID_SANITIZE)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

set(src ${CMAKE_CURRENT_SOURCE_DIR}/lucid/_native/src)
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS ${src}/host/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS ${src}/*.cpp)
list(REMOVE_ITEM kernel_sources ${host_sources})
include_directories(${src})

Python_add_library(_C MODULE WITH_SOABI ${host_sources})
target_link_libraries(_C PRIVATE Python::NumPy Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS _C DESTINATION lucid/_native)

file(CONFIGURE OUTPUT exports.map CONTENT "{ global: lucid_kernels; local: *; };")

function(add_kernels name)
  set(target _kernels_${name})
  add_library(${target} MODULE ${kernel_sources})
  set_target_properties(${target} PROPERTIES PREFIX "")
  target_compile_options(${target} PRIVATE ${ARGN})
  # Reading these headers is half of the build.
  target_precompile_headers(${target} PRIVATE
    ${src}/core/simd.h <algorithm> <array> <atomic> <optional> <string_view> <tuple> <vector>)
  if(APPLE)
    target_link_options(${target} PRIVATE LINKER:-exported_symbol,_lucid_kernels)
  elseif(NOT WIN32)
    target_link_options(${target} PRIVATE
      LINKER:--version-script=${CMAKE_BINARY_DIR}/exports.map LINKER:--no-undefined)
  endif()
  install(TARGETS ${target} DESTINATION lucid/_native)
endfunction()

add_kernels(baseline)
if(LUCID_X86)
  add_kernels(avx2 -mavx2 -mfma -mf16c -mtune=haswell)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mprefer-vector-width=512)
endif()
