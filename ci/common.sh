# shellcheck shell=bash
# What the scripts share. Source it; it changes no directory.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

build_packages=(g++ cmake ninja-build pkg-config libboost-context-dev libcli11-dev libeigen3-dev libfmt-dev libhdf5-dev
  libpugixml-dev libtbb-dev libtomlplusplus-dev libxxhash-dev libzip-dev nlohmann-json3-dev)

# Installs those of the apt packages that are missing. A conda environment made from environment.yml has them already.
need_packages() {
  [[ -n ${LOSSCHECK_NO_APT:-} ]] && return
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} == 0)) && return
  echo "Installing: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Builds build/bin/verify, quietly if there is nothing to do. A failure is "could not test", as git bisect expects.
build_verify() {
  if [[ ! -f $root/build/build.ninja ]]; then
    need_packages "${build_packages[@]}" || exit 125
    if [[ -z ${CUDAARCHS:-} ]] && command -v nvidia-smi >/dev/null; then
      CUDAARCHS=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d . | sort -u | paste -sd ';') || exit 125
      export CUDAARCHS
    fi
    cmake -S "$root" --preset default >&2 || exit 125
  fi
  ninja -C "$root/build" -n verify | grep -q 'no work to do' || ninja -C "$root/build" verify >&2 || exit 125
}

# Sets `verify` to the program: that of the bundle or installation that holds this script, else a fresh build.
find_verify() {
  # shellcheck disable=SC2034
  if [[ -x $root/bin/verify ]]; then
    verify=$root/bin/verify
  elif [[ ! -f $root/CMakeLists.txt ]]; then
    verify=$root/../../bin/verify
  else
    build_verify
    verify=$root/build/bin/verify
  fi
}
