# Wordle's own words: those of five small letters in SCOWL's American lists up to size 35, which
# holds what a small dictionary would. Without SCOWL, `assay wordle` needs --words.
find_path(ASSAY_SCOWL_FOLDER english-words.35 PATHS /usr/share/dict/scowl)
find_file(ASSAY_SCOWL_NOTICE NAMES copyright Copyright PATHS /usr/share/doc/scowl NO_DEFAULT_PATH)
if(NOT ASSAY_SCOWL_FOLDER OR NOT ASSAY_SCOWL_NOTICE)
  message(STATUS "SCOWL or its notice is missing, so Wordle gets no words of its own")
  return()
endif()

set(words "")
foreach(spelling IN ITEMS english american)
  foreach(size IN ITEMS 10 20 35)
    file(STRINGS ${ASSAY_SCOWL_FOLDER}/${spelling}-words.${size} some ENCODING UTF-8
         REGEX "^[a-z][a-z][a-z][a-z][a-z]$")
    list(APPEND words ${some})
  endforeach()
endforeach()
list(REMOVE_DUPLICATES words)
list(SORT words)
list(JOIN words "\n" lines)
file(CONFIGURE OUTPUT wordle-words.txt CONTENT "${lines}\n")

install(FILES ${PROJECT_BINARY_DIR}/wordle-words.txt DESTINATION share/assay)
install(FILES ${ASSAY_SCOWL_NOTICE} DESTINATION share/assay RENAME wordle-words.copyright)
