# Run by CPack on the staged files. The tarball gains the portable program, and every library that it
# links to but those of glibc, the C++ runtime and MPI, and libcurl, found by $ORIGIN, with their
# licences. scripts/package may set:
#   CPACK_ASSAY_WITH_NVIDIA   to carry cuBLASLt and NCCL too
#   CPACK_ASSAY_ANY_GLIBC     to allow what would not start on glibc 2.34
if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()

set(root ${CPACK_TEMPORARY_INSTALL_DIRECTORY})
set(program ${root}/bin/assay)
set(folder ${root}/${CPACK_ASSAY_LIBRARY_FOLDER})
set(licences ${root}/share/doc/assay/licences)

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# That of the Debian package that has the library, or else the first of the remaining arguments.
function(carry_licence library)
  get_filename_component(name ${library} NAME)
  execute_process(COMMAND dpkg-query --search "*/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  file(GLOB notices ${ARGN} /usr/share/doc/${package}/copyright)
  if(NOT notices)
    message(WARNING "No licence was found for ${name}: add it before passing the tarball on")
    return()
  endif()
  list(GET notices 0 notice)
  string(REGEX REPLACE "\\.(so|a).*" "" stem ${name})
  file(COPY_FILE ${notice} ${licences}/${stem})
endfunction()

# Returns where the library's file really is.
function(carry library real_path)
  get_filename_component(name ${library} NAME)
  file(REAL_PATH ${library} path)
  file(COPY_FILE ${path} ${folder}/${name})
  set(${real_path} ${path} PARENT_SCOPE)
endfunction()

function(carry_linked_libraries)
  file(GLOB modules ${folder}/*.so)
  file(GET_RUNTIME_DEPENDENCIES
    EXECUTABLES ${program}
    MODULES ${modules} ${CPACK_ASSAY_LOADED_LIBRARIES}
    PRE_EXCLUDE_REGEXES "^ld-linux" "^libmpi" "^lib(c|m|dl|rt|pthread|resolv|mvec|stdc\\+\\+|gcc_s)\\.so"
    RESOLVED_DEPENDENCIES_VAR libraries)
  foreach(library IN LISTS libraries CPACK_ASSAY_LOADED_LIBRARIES)
    carry(${library} real_path)
    carry_licence(${real_path})
  endforeach()
  foreach(library IN LISTS CPACK_ASSAY_STATIC_LIBRARIES)
    carry_licence(${library})
  endforeach()
  # Debian's notices cite the GPL and others by this folder.
  if(EXISTS /usr/share/common-licenses)
    file(COPY /usr/share/common-licenses DESTINATION ${licences})
  endif()

  file(GLOB carried ${folder}/*.so*)
  run(patchelf --set-rpath "$ORIGIN" ${carried})
  run(patchelf --set-rpath "$ORIGIN/../${CPACK_ASSAY_LIBRARY_FOLDER}" ${program})
endfunction()

# Its bytes are left as they are, and the CUDA module finds it by its own $ORIGIN. The remaining
# arguments are other places where its licence may be.
function(carry_nvidia_library soname product)
  set(toolkit ${CPACK_ASSAY_CUDA_FOLDER})
  file(GLOB system_folders /usr/lib/*-linux-gnu)
  find_file(library ${soname} NO_CACHE NO_DEFAULT_PATH
            PATHS ENV LD_LIBRARY_PATH ${toolkit}/lib64 ${toolkit}/lib ${system_folders} /usr/lib64)
  if(NOT library)
    message(FATAL_ERROR "${soname} was not found; install it, or add its folder to LD_LIBRARY_PATH")
  endif()
  carry(${library} real_path)
  carry_licence(${real_path} ${toolkit}/dist-info/nvidia_${product}*/licenses/License.txt ${ARGN})
endfunction()

file(MAKE_DIRECTORY ${folder} ${licences})
run(${CMAKE_COMMAND} --build ${CPACK_ASSAY_BUILD_FOLDER} --target assay-portable)
file(COPY_FILE ${CPACK_ASSAY_BUILD_FOLDER}/assay-portable ${program})
carry_linked_libraries()

if(CPACK_ASSAY_WITH_NVIDIA)
  if(NOT CPACK_ASSAY_CUDA_MAJOR)
    message(FATAL_ERROR "This build has no CUDA module to use NVIDIA's libraries; it needs nvcc")
  endif()
  carry_nvidia_library(libcublasLt.so.${CPACK_ASSAY_CUDA_MAJOR} cublas ${CPACK_ASSAY_CUDA_FOLDER}/EULA.txt)
  carry_nvidia_library(libnccl.so.2 nccl)
endif()

if(NOT CPACK_ASSAY_ANY_GLIBC)
  run(${CMAKE_CURRENT_LIST_DIR}/../scripts/check-portable ${root})
endif()
