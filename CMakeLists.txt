cmake_minimum_required(VERSION 3.22)
project(assay VERSION 0.1.0 DESCRIPTION "Prove what AI accelerators deliver" LANGUAGES C)

option(ASSAY_CUDA "Build the CUDA module where nvcc is found" ON)
option(ASSAY_WERROR "Treat compiler warnings as errors" OFF)
option(ASSAY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ASSAY_FUZZ "Build libFuzzer's programs in tests/fuzz, which needs clang" OFF)
option(ASSAY_TESTS "Build the tests and benchmarks" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)

# One place on every distribution, so that the program finds its modules wherever it is put.
set(ASSAY_LIBRARY_FOLDER lib/assay)

add_compile_definitions(
  _GNU_SOURCE
  ASSAY_VERSION="${PROJECT_VERSION}"
  ASSAY_MODULE_FOLDER="../${ASSAY_LIBRARY_FOLDER}")
set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes
             -Wmissing-prototypes -Wvla $<$<BOOL:${ASSAY_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${warnings}>")
if(ASSAY_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -fno-omit-frame-pointer)
  add_link_options(${sanitizers})
endif()
if(ASSAY_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
include_directories(src)

# A layer is a folder of src/ (see docs/architecture.md); every C file in it belongs to it.
function(add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "FOLDERS;USES")
  add_library(assay_${name} STATIC)
  foreach(folder IN ITEMS ${name} ${layer_FOLDERS})
    file(GLOB sources CONFIGURE_DEPENDS src/${folder}/*.c)
    target_sources(assay_${name} PRIVATE ${sources})
  endforeach()
  target_link_libraries(assay_${name} PUBLIC ${layer_USES})
endfunction()

add_layer(base USES PkgConfig::BASE_LIBRARIES m ${CMAKE_DL_LIBS})
add_layer(result USES assay_base)
add_layer(device FOLDERS device/cpu USES assay_base OpenMP::OpenMP_C ${DNNL_LIBRARY})
add_layer(import FOLDERS import/formats USES assay_result assay_probe PkgConfig::ARCHIVE
                                        PkgConfig::XML PkgConfig::TEXT_LIBRARIES)
add_layer(probe USES assay_base)
add_layer(text FOLDERS text/bpe text/chat text/jinja text/moses text/subword
          USES assay_base PkgConfig::TEXT_LIBRARIES)
add_layer(report USES assay_result PkgConfig::ARCHIVE PkgConfig::TEXT_LIBRARIES)
add_layer(comm USES assay_device assay_probe Threads::Threads PkgConfig::XML)
add_layer(net USES assay_base ${EVENT_LIBRARY})
add_layer(sched USES assay_base)
add_layer(model FOLDERS model/translator USES assay_device assay_comm assay_net)
add_layer(train USES assay_model assay_comm assay_result)
add_layer(serve FOLDERS serve/api USES assay_model assay_sched assay_text Threads::Threads)
add_layer(tasks FOLDERS tasks/fairseq tasks/rl tasks/translate tasks/translation tasks/wordle USES assay_train assay_serve assay_text assay_report)
add_layer(accept FOLDERS accept/checks accept/cluster accept/fabric
          USES assay_tasks)
add_layer(sweep USES assay_tasks)
add_layer(trace FOLDERS trace/campaign trace/formats trace/replay trace/sim USES assay_tasks)
target_include_directories(assay_comm SYSTEM PRIVATE ${HWLOC_INCLUDE_DIRS})
target_include_directories(assay_net SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${EVENT_INCLUDE_DIRS})
target_include_directories(assay_device SYSTEM PUBLIC ${DNNL_INCLUDE_FOLDER})

include(cmake/CpuKernels.cmake)
include(cmake/EmbedSpecs.cmake)
include(cmake/WordleWords.cmake)

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(assay ${command_sources})
target_link_libraries(assay PRIVATE assay_tasks assay_accept assay_sweep assay_trace assay_import assay_report)

include(cmake/CudaModule.cmake)
include(cmake/MpiModule.cmake)
include(cmake/Packaging.cmake)

if(ASSAY_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
