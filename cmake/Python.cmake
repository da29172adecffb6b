# What a wheel holds beside the Python files. scikit-build-core installs it into the package.

# A wheel cannot hold the links of a versioned library.
set_property(TARGET anekit_shared PROPERTY VERSION)
set_property(TARGET anekit_shared PROPERTY SOVERSION)
foreach(target anekit_cli anekit_shared anekit_tracer anekit_mpi)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
  endif()
endforeach()

install(FILES python/anekit_command.py DESTINATION "${SKBUILD_PLATLIB_DIR}")

# `make wheel` grafts these libraries in, so their licences must come along.
function(anekit_install_licence name location debian_package)
  if(NOT location)
    return()
  endif()
  file(REAL_PATH "${location}" location)
  cmake_path(GET location PARENT_PATH folder)
  file(GLOB found "${folder}/../LICEN[CS]E*" "/usr/share/doc/${debian_package}/copyright"
                  "/usr/share/licenses/*${name}*/LICEN[CS]E*")
  if(found)
    list(GET found 0 licence)
    file(REAL_PATH "${licence}" licence)
    install(FILES "${licence}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses" RENAME LICENSE.${name})
  endif()
endfunction()
anekit_install_licence(jansson "${ANEKIT_JANSSON_LIBRARY}" libjansson-dev)
anekit_install_licence(pcre2 "${ANEKIT_PCRE2_8_LIBRARY}" libpcre2-dev)
anekit_install_licence(utf8proc "${ANEKIT_UTF8PROC_LIBRARY}" libutf8proc-dev)
anekit_install_licence(png "${ANEKIT_PNG_LIBRARY}" libpng-dev)
anekit_install_licence(jpeg "${ANEKIT_JPEG_LIBRARY}" libjpeg-dev)
