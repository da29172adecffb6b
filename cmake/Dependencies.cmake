# System libraries. Each is found by header and library name, so pkg-config is not needed.

# Defines the imported target anekit_<library>, or stops and names the package to install.
function(anekit_find_dependency library header debian_package brew_package)
  string(TOUPPER "ANEKIT_${library}" prefix)
  string(MAKE_C_IDENTIFIER "${prefix}" prefix)
  find_path(${prefix}_INCLUDE_DIR ${header})
  find_library(${prefix}_LIBRARY ${library})
  if(NOT ${prefix}_INCLUDE_DIR OR NOT ${prefix}_LIBRARY)
    message(FATAL_ERROR "anekit needs ${library}: run `apt-get install ${debian_package}` "
                        "or `brew install ${brew_package}`.")
  endif()
  add_library(anekit_${library} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(anekit_${library} PROPERTIES
    IMPORTED_LOCATION "${${prefix}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}")
endfunction()

# Where the library is installed, links `target` to it and defines `macro`.
function(anekit_link_if_found target library header macro)
  string(TOUPPER "ANEKIT_${library}" prefix)
  find_path(${prefix}_INCLUDE_DIR ${header})
  find_library(${prefix}_LIBRARY ${library})
  if(${prefix}_INCLUDE_DIR AND ${prefix}_LIBRARY)
    anekit_find_dependency(${library} ${header} "" "")
    target_link_libraries(${target} PRIVATE anekit_${library})
    target_compile_definitions(${target} PRIVATE ${macro})
  else()
    message(STATUS "${target} is built without lib${library}, which is not installed")
  endif()
endfunction()

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
anekit_find_dependency(jansson jansson.h libjansson-dev jansson)

set(anekit_system_libraries Threads::Threads m ${CMAKE_DL_LIBS})
set(anekit_private_libraries anekit_jansson)

if(ANEKIT_LLM)
  anekit_find_dependency(pcre2-8 pcre2.h libpcre2-dev pcre2)
  anekit_find_dependency(utf8proc utf8proc.h libutf8proc-dev utf8proc)
  list(APPEND anekit_private_libraries anekit_pcre2-8 anekit_utf8proc)
endif()
