# The route without root: conda env create -f environment.yml && conda activate losscheck && ci/verify
# It has no CUDA toolkit. If nvcc is on the PATH and accepts this compiler, the build uses it.
name: losscheck
channels: [conda-forge]
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - pkg-config
  - catch2
  - cli11
  - eigen
  - fmt
  - hdf5
  - libboost-devel
  - libzip
  - mpfr
  - nlohmann_json
  - pugixml
  - tbb-devel
  - tomlplusplus
  - xxhash
  - zlib
