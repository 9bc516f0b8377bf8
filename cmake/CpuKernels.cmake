# The CPU's model kernels are compiled once for each instruction set, and src/device/cpu/runtime.c
# picks the widest that the processor has.
file(GLOB cpu_kernel_sources CONFIGURE_DEPENDS src/device/cpu/kernels/*.c)

# Instrumented, a product's register tile is so slow that checks miss their deadlines. The copies
# that feed it are checked, and the conformance suite guards its output.
if(ASSAY_SANITIZE)
  set_source_files_properties(src/device/cpu/kernels/strip.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()

function(add_cpu_kernels set)
  add_library(cpu_kernels_${set} OBJECT ${cpu_kernel_sources})
  target_compile_definitions(cpu_kernels_${set} PRIVATE INSTRUCTION_SET=${set})
  target_compile_options(cpu_kernels_${set} PRIVATE -ffp-contract=off -fno-math-errno ${ARGN})
  # They parse nothing, and take minutes to instrument.
  target_compile_options(cpu_kernels_${set} PRIVATE $<$<BOOL:${ASSAY_FUZZ}>:-fno-sanitize=all>)
  target_link_libraries(cpu_kernels_${set} PRIVATE OpenMP::OpenMP_C)
  target_sources(assay_device PRIVATE $<TARGET_OBJECTS:cpu_kernels_${set}>)
endfunction()

add_cpu_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  # Every processor with AVX2 and FMA has the older F16C.
  add_cpu_kernels(avx2 -mavx2 -mfma -mf16c)
  add_cpu_kernels(avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512dq)
endif()
