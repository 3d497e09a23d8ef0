# Builds the two message packages that have no wheels. ament allows one package per CMake project.
cmake_minimum_required(VERSION 3.20)
project(mufora_standalone NONE)
include(ExternalProject)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
# Under build isolation the ROS wheels are not in sys.prefix.
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -c
    "import ament_package, pathlib; print(pathlib.Path(ament_package.__file__).parents[4], end='')"
  OUTPUT_VARIABLE ros_prefix COMMAND_ERROR_IS_FATAL ANY)

set(staged "${CMAKE_BINARY_DIR}/staged")
set(in_ros "${CMAKE_COMMAND}" -E env "AMENT_PREFIX_PATH=${ros_prefix}")
foreach(package tf2_msgs vision_msgs)
  ExternalProject_Add(${package}
    SOURCE_DIR "${CMAKE_SOURCE_DIR}/${package}"
    CONFIGURE_COMMAND ${in_ros} "${CMAKE_COMMAND}" -S <SOURCE_DIR> -B <BINARY_DIR>
      -G "${CMAKE_GENERATOR}"
      "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}"
      -DCMAKE_BUILD_TYPE=Release
      -DBUILD_TESTING=OFF
      "-DCMAKE_PREFIX_PATH=${ros_prefix}"
      "-DCMAKE_INSTALL_PREFIX=${staged}"
      "-DPython3_EXECUTABLE=${Python3_EXECUTABLE}"
      "-DPYTHON_INSTALL_DIR=lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}/site-packages"
    BUILD_COMMAND ${in_ros} "${CMAKE_COMMAND}" --build <BINARY_DIR>
    INSTALL_COMMAND ${in_ros} "${CMAKE_COMMAND}" --install <BINARY_DIR>)
endforeach()

install(DIRECTORY "${staged}/" DESTINATION . USE_SOURCE_PERMISSIONS PATTERN "__pycache__" EXCLUDE)
