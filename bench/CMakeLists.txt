add_executable(onednn_loop onednn_loop.c)
target_include_directories(onednn_loop SYSTEM PRIVATE ${DNNL_INCLUDE_FOLDER})
target_link_libraries(onednn_loop PRIVATE ${DNNL_LIBRARY} OpenMP::OpenMP_C)

# Beside the program, since that is where the CUDA module is looked for.
add_executable(kernels kernels.c)
target_link_libraries(kernels PRIVATE assay_device)
set_target_properties(kernels PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(attention attention.c)
target_link_libraries(attention PRIVATE assay_device)
set_target_properties(attention PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(decode decode.c)
target_link_libraries(decode PRIVATE assay_tasks)
set_target_properties(decode PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
