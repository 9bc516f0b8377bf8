# `cmake --install`, and the two packages that scripts/package makes with CPack.
add_custom_command(
  OUTPUT assay.1 assay.bash
  COMMAND assay manual > assay.1
  COMMAND assay completion > assay.bash
  DEPENDS assay)
add_custom_target(installed ALL DEPENDS assay.1 assay.bash) # and so the program and its modules

install(TARGETS assay RUNTIME DESTINATION bin)
foreach(module IN ITEMS assay-cuda assay-mpi)
  if(TARGET ${module})
    install(TARGETS ${module} LIBRARY DESTINATION ${ASSAY_LIBRARY_FOLDER})
  endif()
endforeach()
install(FILES ${PROJECT_BINARY_DIR}/assay.1 DESTINATION share/man/man1)
install(FILES ${PROJECT_BINARY_DIR}/assay.bash DESTINATION share/bash-completion/completions
        RENAME assay)
install(FILES README.md LICENSE DESTINATION share/doc/assay)
install(DIRECTORY docs specs DESTINATION share/doc/assay)
install(DIRECTORY examples DESTINATION share/doc/assay
        FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ
        REGEX "\\.(sh|py|sbatch)$"
        PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The assay contributors")
set(CPACK_PACKAGE_FILE_NAME assay-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libcurl4)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libhwloc15, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, curl, man-db, perftest")
include(cmake/Tarball.cmake)
include(CPack)
