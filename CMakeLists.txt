# The device-side build: check a bundle, build its engine where there is TensorRT, and install a service.
#
#   cmake -B build -DMOTE_BUNDLE=DIR && cmake --build build && ctest --test-dir build && cmake --install build
cmake_minimum_required(VERSION 3.20)
project(mote-edge LANGUAGES NONE)

set(MOTE_BUNDLE "" CACHE PATH "The bundle folder, from `mote-edge export build`")
set(MOTE_SOURCE "" CACHE STRING "What the service labels: the stream's --source (default: the settings file's, or 0), or none to leave that to the page")
set(MOTE_CONFIG "" CACHE FILEPATH "A TOML file of settings, which the service reads at each start")
option(MOTE_EVENTS_ONLY "The service writes events, and no record for each frame" ON)
set(MOTE_BACKEND "auto" CACHE STRING "The backend to check and to serve with")
set(MOTE_STREAM_ARGS "" CACHE STRING "More flags for the service's stream")

if(NOT EXISTS "${MOTE_BUNDLE}/manifest.json")
  message(FATAL_ERROR "MOTE_BUNDLE='${MOTE_BUNDLE}' is not a bundle. "
    "Give -DMOTE_BUNDLE=DIR, a folder that `mote-edge export build` wrote.")
endif()

if(NOT MOTE_SOURCE MATCHES "^$|^none$|^[0-9]+$|^/|://|!")
  message(FATAL_ERROR "MOTE_SOURCE must be a camera's number, an address, a pipeline or an absolute path, "
    "as the service starts in a folder of its own.")
endif()
string(TOLOWER "${MOTE_SOURCE} ${MOTE_STREAM_ARGS}" unit_text)
if(unit_text MATCHES "://[^ ]*:[^ ]*@|(password|passwd|pwd|user-pw)=")
  message(FATAL_ERROR "Every user can read the service's command, so it must hold no password. "
    "Put the source in a settings file, and give -DMOTE_CONFIG=FILE -DMOTE_SOURCE=.")
endif()
if(MOTE_CONFIG AND NOT EXISTS "${MOTE_CONFIG}")
  message(FATAL_ERROR "MOTE_CONFIG='${MOTE_CONFIG}' does not exist. Give the settings file where it will stay.")
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
# The service has neither this shell's PYTHONPATH nor this user's own packages, so check without them.
execute_process(COMMAND "${Python3_EXECUTABLE}" -I -m mote_edge --version
  RESULT_VARIABLE not_installed OUTPUT_QUIET ERROR_QUIET)
if(not_installed)
  message(FATAL_ERROR "mote-edge is not installed for ${Python3_EXECUTABLE}. "
    "Install it in a virtual environment, and give -DPython3_EXECUTABLE=ENVIRONMENT/bin/python.")
endif()

# Starting a backend checks the bundle, builds the engine unless it is cached, and runs the self-test.
set(engines "${CMAKE_BINARY_DIR}/engines")
set(self_test "${CMAKE_COMMAND}" -E env "MOTE_EDGE_CACHE=${engines}"
  "${Python3_EXECUTABLE}" -m mote_edge self-test --bundle "${MOTE_BUNDLE}" --backend "${MOTE_BACKEND}")
add_custom_target(engine ALL COMMAND ${self_test} USES_TERMINAL VERBATIM
  COMMENT "Checking the bundle, and building its engine where TensorRT is present")

enable_testing()
add_test(NAME self-test COMMAND ${self_test})

# systemd refuses to start a service that names a group which does not exist.
set(groups "")
foreach(group video render)
  execute_process(COMMAND getent group ${group} RESULT_VARIABLE absent OUTPUT_QUIET ERROR_QUIET)
  if(NOT absent)
    list(APPEND groups ${group})
  endif()
endforeach()
list(JOIN groups " " groups)

# The rest waits for `cmake --install`, which may be given another --prefix.
configure_file(cmake/install.cmake.in install.cmake @ONLY)
install(SCRIPT "${CMAKE_BINARY_DIR}/install.cmake")
