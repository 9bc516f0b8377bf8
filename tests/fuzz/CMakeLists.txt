set(seeds ${CMAKE_CURRENT_BINARY_DIR}/seeds)
file(GLOB_RECURSE seed_sources CONFIGURE_DEPENDS seeds/*)
add_custom_command(OUTPUT seeds.made
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${seeds}
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${python_path}
          ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/make_seeds.py ${seeds}
  COMMAND ${CMAKE_COMMAND} -E touch seeds.made
  DEPENDS make_seeds.py ${seed_sources})

file(GLOB target_sources CONFIGURE_DEPENDS targets/*.c)
add_library(fuzz_targets STATIC mutate.c runs.c target.c ${target_sources} seeds.made)
target_link_libraries(fuzz_targets PUBLIC assay_import assay_trace)
target_include_directories(fuzz_targets PUBLIC ..)
target_compile_definitions(fuzz_targets PUBLIC FUZZ_SEEDS="${seeds}")
target_link_libraries(fuzz_properties_test PRIVATE fuzz_targets)
target_link_libraries(fuzz_regressions_test PRIVATE fuzz_targets)

if(ASSAY_FUZZ)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/text/jinja/render.c TARGET_DIRECTORY assay_text
                              PROPERTIES COMPILE_DEFINITIONS IS_FUZZED)
  foreach(source IN LISTS target_sources)
    cmake_path(GET source STEM name)
    add_executable(fuzz_${name} libfuzzer.c)
    target_compile_definitions(fuzz_${name} PRIVATE TARGET=fuzz_${name})
    target_link_libraries(fuzz_${name} PRIVATE fuzz_targets)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
