# libassay-mpi.so, where there is an MPI. -DMPI_C_COMPILER=/path/to/mpicc chooses among several.
find_package(MPI COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "No MPI: this build can test one node, and cannot run under mpirun or srun")
  return()
endif()

file(GLOB mpi_sources CONFIGURE_DEPENDS src/comm/mpi/*.c)
add_library(assay-mpi MODULE ${mpi_sources} src/device/cpu/convert.c)
target_link_libraries(assay-mpi PRIVATE assay_base MPI::MPI_C Threads::Threads)
target_link_options(assay-mpi PRIVATE -Wl,--exclude-libs,ALL -Wl,--as-needed)
add_dependencies(assay assay-mpi)
