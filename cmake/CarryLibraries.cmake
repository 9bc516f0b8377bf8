# Run by CPack on the staged files. The tarball gains every library that the program links to but
# glibc's and MPI's, and libcurl, found by $ORIGIN, with their licences. NVIDIA's are the node's own.
if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()

set(root ${CPACK_TEMPORARY_INSTALL_DIRECTORY})
set(folder ${root}/${CPACK_ASSAY_LIBRARY_FOLDER})
file(MAKE_DIRECTORY ${folder} ${root}/share/doc/assay/licences)
file(GLOB modules ${folder}/*.so)
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${root}/bin/assay
  MODULES ${modules} ${CPACK_ASSAY_LOADED_LIBRARIES}
  PRE_EXCLUDE_REGEXES "^ld-linux" "^libmpi" "^lib(c|m|dl|rt|pthread|resolv|mvec)\\.so"
  RESOLVED_DEPENDENCIES_VAR libraries)

function(carry_licence library)
  get_filename_component(name ${library} NAME)
  execute_process(COMMAND dpkg-query --search "*-linux-gnu/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${root}/share/doc/assay/licences/${package})
  else()
    message(WARNING "No licence was found for ${name}: add it before passing the tarball on")
  endif()
endfunction()

function(set_search_path file path)
  execute_process(COMMAND patchelf --set-rpath ${path} ${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

foreach(library IN LISTS libraries CPACK_ASSAY_LOADED_LIBRARIES)
  get_filename_component(name ${library} NAME)
  file(REAL_PATH ${library} real_path)
  file(COPY_FILE ${real_path} ${folder}/${name})
  carry_licence(${real_path})
endforeach()

foreach(library IN LISTS CPACK_ASSAY_STATIC_LIBRARIES)
  carry_licence(${library})
endforeach()

file(GLOB carried ${folder}/*.so*)
foreach(library IN LISTS carried)
  set_search_path(${library} "$ORIGIN")
endforeach()
set_search_path(${root}/bin/assay "$ORIGIN/../${CPACK_ASSAY_LIBRARY_FOLDER}")
