# libassay-mpi.so, where there is an MPI. -DMPI_C_COMPILER=/path/to/mpicc chooses among several.
file(GLOB mpi_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/comm/mpi/*.c)
list(APPEND mpi_sources src/device/cpu/convert.c)

# MPIs differ in their ABI, so every installation has the module's source, and a script to build it.
function(install_mpi_sources)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -MM -MG -Isrc ${ARGN} OUTPUT_VARIABLE rules
                  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " src/[^ \n]+" paths "${rules}")
  list(TRANSFORM paths REPLACE "^ src/" "")
  list(REMOVE_DUPLICATES paths)
  foreach(path IN LISTS paths)
    get_filename_component(folder ${path} DIRECTORY)
    install(FILES src/${path} DESTINATION share/assay/mpi-module/${folder})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/${path})
  endforeach()
endfunction()
install_mpi_sources(${mpi_sources} src/base/error.c src/base/memory.c)
configure_file(cmake/build-mpi-module build-mpi-module @ONLY)
install(PROGRAMS ${PROJECT_BINARY_DIR}/build-mpi-module DESTINATION share/assay)

find_package(MPI COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "No MPI: this build can test one node, and cannot run under mpirun or srun")
  return()
endif()

add_library(assay-mpi MODULE ${mpi_sources})
target_link_libraries(assay-mpi PRIVATE assay_base MPI::MPI_C Threads::Threads)
target_link_options(assay-mpi PRIVATE -Wl,--exclude-libs,ALL -Wl,--as-needed)
add_dependencies(assay assay-mpi)
