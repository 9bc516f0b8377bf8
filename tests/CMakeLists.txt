pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(testing STATIC support/testing.c)
target_include_directories(testing PUBLIC .)
target_link_libraries(testing PUBLIC assay_tasks assay_accept assay_sweep assay_trace assay_report PkgConfig::CMOCKA)

# Beside the program, since that is where the CUDA module is looked for.
file(GLOB conformance_sources CONFIGURE_DEPENDS device/*conformance.c device/rig*.c)
add_executable(conformance ${conformance_sources})
target_link_libraries(conformance PRIVATE testing)
set_target_properties(conformance PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(hub_fetch net/hub_fetch.c)
target_link_libraries(hub_fetch PRIVATE assay_net)

add_executable(faulty_disk stand_ins/faulty_disk.c)
target_link_libraries(faulty_disk PRIVATE assay_base Threads::Threads)

add_executable(text_driver text/text_driver.c)
target_link_libraries(text_driver PRIVATE assay_text Threads::Threads)

add_executable(decoder_logits model/decoder_logits.c)
target_link_libraries(decoder_logits PRIVATE assay_tasks)
set_target_properties(decoder_logits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

foreach(driver mesh_driver broken_link_driver)
  add_executable(${driver} comm/${driver}.c)
  target_link_libraries(${driver} PRIVATE assay_comm)
  set_target_properties(${driver} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

add_executable(translate_driver translate/translate_driver.c)
target_link_libraries(translate_driver PRIVATE assay_tasks)
set_target_properties(translate_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(translator_driver model/translator_driver.c)
target_link_libraries(translator_driver PRIVATE assay_model)
set_target_properties(translator_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Libraries that stand in for NVIDIA's, each in a folder of its own below stand_ins/.
function(add_stand_in folder file)
  add_library(stand_in_${folder} MODULE stand_ins/scene.c ${ARGN})
  target_include_directories(stand_in_${folder} PRIVATE .)
  target_link_libraries(stand_in_${folder} PRIVATE assay_base Threads::Threads)
  set_target_properties(stand_in_${folder} PROPERTIES
    PREFIX "" SUFFIX "" OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY stand_ins/${folder})
endfunction()

add_stand_in(cuda libassay-cuda.so stand_ins/gpu_model_runtime.c stand_ins/gpu_model_kernels.c)
add_stand_in(driver libcuda.so.1 stand_ins/cuda_driver.c)
add_stand_in(nvml libnvidia-ml.so.1 stand_ins/nvml_replay.c)
add_stand_in(old_nvml libnvidia-ml.so.1 stand_ins/nvml_replay.c)
target_compile_definitions(stand_in_old_nvml PRIVATE OLD_DRIVER)

add_test(NAME scratch COMMAND ${CMAKE_COMMAND} -E rm -rf scratch)
set_tests_properties(scratch PROPERTIES FIXTURES_SETUP scratch)

set(python_path ${CMAKE_CURRENT_SOURCE_DIR}/support:${CMAKE_CURRENT_SOURCE_DIR}/stand_ins)

# OpenMP's threads spin while they wait, which on a busy machine starves the one that they wait for.
set(test_environment ASSAY_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${python_path} OMP_WAIT_POLICY=passive)

function(add_assay_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES
    SKIP_RETURN_CODE 77
    TIMEOUT 900
    FIXTURES_REQUIRED scratch
    ENVIRONMENT "${test_environment}")
endfunction()

# A set that the processor lacks is skipped. `cpu` alone would repeat the widest of the others.
foreach(set IN ITEMS portable avx2 avx512)
  add_assay_test(device/conformance_cpu_${set} conformance cpu:${set})
endforeach()
add_assay_test(device/conformance_cuda conformance cuda)

# FOLDER/NAME_test.c is a cmocka program, and FOLDER/NAME_test.py runs the built program.
# The scripts make the Python in .tools, which has the peers that some tests compare with.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
if(EXISTS ${PROJECT_SOURCE_DIR}/.tools/bin/python)
  set(Python3_EXECUTABLE ${PROJECT_SOURCE_DIR}/.tools/bin/python)
endif()
file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c */*_test.py)
foreach(file IN LISTS test_files)
  string(REGEX REPLACE "_test\\.(c|py)$" "" name ${file})
  set(python ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  if(file MATCHES "^hardware/.*\\.py$")
    add_assay_test(${name} ${CMAKE_CURRENT_SOURCE_DIR}/support/with-gpu ${python})
  elseif(file MATCHES "\\.py$")
    add_assay_test(${name} ${python})
  else()
    string(MAKE_C_IDENTIFIER ${name}_test target)
    add_executable(${target} ${file})
    target_link_libraries(${target} PRIVATE testing)
    target_compile_definitions(${target} PRIVATE
      TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data" SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
    add_assay_test(${name} ${target})
  endif()
endforeach()

add_subdirectory(fuzz)

# These mostly wait, for deadlines, slow links and mpirun. They go one at a time and from the start,
# beside tests that compute.
set_tests_properties(fabric/locating fabric/failures fabric/preflight fabric/rdma fabric/collectives
                     train/lost_ranks faults/servers
                     PROPERTIES RESOURCE_LOCK waiting COST 1000)

# The longest come next, so that a first run, with no times to go by, does not end on one alone.
set_tests_properties(model/parity model/parallel model/translator rl/course serve/greedy
                     tasks/pretrained trace/campaign train/data_parallel
                     PROPERTIES COST 100)

# Another process on a GPU fails it.
set_tests_properties(device/conformance_cuda hardware/accept hardware/nccl hardware/projector hardware/training
                     hardware/generate hardware/rl hardware/translate hardware/translator hardware/layouts
                     hardware/profile hardware/ranks hardware/fused_products hardware/fp8
                     PROPERTIES RESOURCE_LOCK gpu)

# NVIDIA's own header, from where .ci/run puts it.
file(GLOB nvml_folders ${PROJECT_SOURCE_DIR}/.tools/nvml/nvidia/*/include)
find_path(ASSAY_NVML_INCLUDE_FOLDER nvml.h PATHS ${nvml_folders} NO_DEFAULT_PATH)
if(ASSAY_NVML_INCLUDE_FOLDER)
  target_include_directories(probe_nvml_abi_test SYSTEM PRIVATE ${ASSAY_NVML_INCLUDE_FOLDER})
  target_compile_definitions(probe_nvml_abi_test PRIVATE HAS_NVML_HEADER)
endif()

# The parts of the CUDA module that can meet NVIDIA's libraries with no GPU.
if(TARGET assay-cuda)
  set(cuda_folder ${PROJECT_SOURCE_DIR}/src/device/cuda)
  target_sources(device_cublas_test PRIVATE ${cuda_folder}/cublas.c ${cuda_folder}/matmul.c)
  target_include_directories(device_cublas_test SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_definitions(device_cublas_test PRIVATE HAS_CUDA)

  file(GLOB nccl_folders ${PROJECT_SOURCE_DIR}/.tools/lib/*/site-packages/nvidia/nccl/include)
  find_path(ASSAY_NCCL_INCLUDE_FOLDER nccl.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} PATHS ${nccl_folders})
  if(ASSAY_NCCL_INCLUDE_FOLDER)
    target_sources(device_nccl_abi_test PRIVATE ${cuda_folder}/nccl.c)
    target_include_directories(device_nccl_abi_test SYSTEM PRIVATE
      ${ASSAY_NCCL_INCLUDE_FOLDER} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    target_compile_definitions(device_nccl_abi_test PRIVATE HAS_NCCL_HEADER)
  endif()
endif()
