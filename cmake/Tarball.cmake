# assay-portable, the tarball's program: the objects of assay, linked to start on glibc 2.34.
#
# Of the libraries that Debian 12 builds, only libarchive, expat, libevent and the C++ runtime ask
# for more than that. The first three are linked statically, with old_glibc.c to answer them. The
# runtime is left to the node, as Python's manylinux leaves it: oneDNN is content with GCC 11's, and
# a copy of ours would shadow a newer one that the site's MPI or NCCL needs. assay itself, and so
# the .deb, keeps the distribution's shared libraries and their security updates.
add_executable(assay-portable EXCLUDE_FROM_ALL $<TARGET_OBJECTS:assay> cmake/old_glibc.c)
add_dependencies(assay-portable assay)
get_target_property(layers assay LINK_LIBRARIES)
target_link_libraries(assay-portable PRIVATE ${layers})
target_compile_options(assay-portable PRIVATE -fno-builtin) # or cabs could become hypot again
target_link_options(assay-portable PRIVATE -s -Wl,--as-needed,--gc-sections)

# Makes `target` stand for the remaining arguments, in assay-portable alone.
function(link_portably target)
  get_target_property(usual ${target} INTERFACE_LINK_LIBRARIES)
  set(is_portable "$<STREQUAL:$<TARGET_PROPERTY:NAME>,assay-portable>")
  set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES
               "$<${is_portable}:${ARGN}>" "$<$<NOT:${is_portable}>:${usual}>")
endfunction()

# Only the xar format, which --gc-sections drops, needs libxml2 and its 33 MB of ICU.
set(archive_needs ${ARCHIVE_STATIC_LIBRARIES})
list(REMOVE_ITEM archive_needs archive xml2)
link_portably(PkgConfig::ARCHIVE -l:libarchive.a ${archive_needs})
link_portably(PkgConfig::XML -l:libexpat.a)

# What MakeTarball.cmake is told. CPack passes on only the variables with its prefix.
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/MakeTarball.cmake)
set(CPACK_ASSAY_BUILD_FOLDER ${PROJECT_BINARY_DIR})
set(CPACK_ASSAY_LIBRARY_FOLDER ${ASSAY_LIBRARY_FOLDER})
set(CPACK_ASSAY_LOADED_LIBRARIES ${CURL_LIBDIR}/libcurl.so.4)
set(CPACK_ASSAY_STATIC_LIBRARIES ${EVENT_LIBRARY} ${ARCHIVE_LIBDIR}/libarchive.a ${XML_LIBDIR}/libexpat.a)
if(TARGET assay-cuda)
  string(REGEX MATCH "^[0-9]+" CPACK_ASSAY_CUDA_MAJOR ${CMAKE_CUDA_COMPILER_VERSION})
  set(CPACK_ASSAY_CUDA_FOLDER ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT})
endif()
