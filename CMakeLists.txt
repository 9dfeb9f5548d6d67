cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(OrganMotion)

# The project has no public address yet; the Extensions Index needs these three filled in.
set(EXTENSION_HOMEPAGE "README.md")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_CONTRIBUTORS "The OrganMotion developers")
set(EXTENSION_DESCRIPTION "Moving tetrahedral hearts and fast deformable organ registration. Research software, not a medical device.")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(MedTetSlicer)
add_subdirectory(FastForwardRegistration)

# The engine, with its weights and page templates, is installed beside the modules.
file(GLOB_RECURSE engine_scripts RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS organmotion/*.py)
file(GLOB_RECURSE engine_resources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  organmotion/*.html organmotion/*.js organmotion/*.json organmotion/*.md organmotion/*.safetensors
  organmotion/*.typed)
slicerMacroBuildScriptedModule(NAME OrganMotionEngine SCRIPTS ${engine_scripts} RESOURCES ${engine_resources})

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
