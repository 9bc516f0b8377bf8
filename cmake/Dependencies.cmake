# scripts/setup installs all of these on Debian and Ubuntu.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
pkg_check_modules(BASE_LIBRARIES REQUIRED IMPORTED_TARGET json-c>=0.14 yaml-0.1 libcrypto zlib libzstd)
pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(TEXT_LIBRARIES REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)
pkg_check_modules(CURL REQUIRED libcurl) # for its headers and the tarball: it is loaded at run time
pkg_check_modules(HWLOC REQUIRED hwloc>=2.1) # for its headers: the site's is loaded at run time
pkg_check_modules(XML REQUIRED IMPORTED_TARGET expat)

# Static where that is to be had: a shared one in the tarball would stand in for the site's MPI's own.
pkg_check_modules(EVENT REQUIRED libevent>=2.1)
find_library(EVENT_LIBRARY NAMES libevent.a event HINTS ${EVENT_LIBDIR} REQUIRED)

# oneDNN's own CMake package would ask for a C++ compiler and OpenCL's headers.
find_path(DNNL_INCLUDE_FOLDER oneapi/dnnl/dnnl.h REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)
