# shellcheck shell=bash disable=SC2154
# Steps of scripts/release-check that install the project outside its checkout and run a job.

# Reads what the demo's program and vramshim print under a cap of 512 MiB.
expect_job() {
  local output pattern
  output=$(cat)
  echo "$output"
  for pattern in 'device memory: 512 MiB' '1024 MiB: out of memory' '256 MiB: ok' \
    'cache hits +9[0-9.]+%' 'refusals +1'; do
    grep -qE "$pattern" <<<"$output" || fail "the job did not print: $pattern"
  done
}

# copy_job FOLDER: a program and a simulated driver. They are built for the oldest glibc, and so
# run in every root.
copy_job() {
  # shellcheck source=packaging/portable.sh
  source packaging/portable.sh
  configure_for_old_glibc "$work/job" -Dtests=true -Dhip=disabled --buildtype=plain -Dc_args=-g
  compile_in "$work/job" tests/demo/frames-cuda
  mkdir -p "$1"
  cp -L "$work"/job/tests/{demo/frames-cuda,sim/cuda/libcuda.so.1} "$1"
  patchelf --remove-rpath "$1/frames-cuda" "$1/libcuda.so.1"
}

# run_job FOLDER COMMAND [RUNNER...]: FOLDER and COMMAND are as the runner sees them.
run_job() {
  local run=("${@:3}" /usr/bin/env LD_LIBRARY_PATH="$1" "$2")
  "${run[@]}" run --limit 512MiB -- "$1/frames-cuda" 2>&1 | expect_job
  "${run[@]}" doctor "$1/frames-cuda"
}

# The git and deb steps share this clone and one build of it.
update_clone() {
  clone=$work/git/clone
  [[ -d $clone ]] || git clone --quiet "file://$root" "$clone"
  git -C "$clone" fetch --quiet "file://$root" HEAD
  git -C "$clone" reset --quiet --hard FETCH_HEAD
}

step_git() {
  local build=build-packages/deb
  update_clone
  rm -rf "$work/git/prefix" "$work/git/moved here"
  (
    cd "$clone" || exit
    scripts/setup build
    configure_in "$build" --prefix="$work/git/prefix" -Ddebug=false
    compile_in "$build"
    quietly meson install -C "$build"
  )
  mv "$work/git/prefix" "$work/git/moved here"
  copy_job "$work/git/job"
  run_job "$work/git/job" "$work/git/moved here/bin/vramshim"
}

step_deb() {
  local machine=$work/machine-deb package
  new_root "$machine"
  update_clone
  package=$("$clone/scripts/package" deb)
  cp "$package" "$machine/tmp/vramshim.deb"
  enter "$machine" apt-get install -qq -y -o Dpkg::Use-Pty=0 /tmp/vramshim.deb
  copy_job "$machine/job"
  run_job /job vramshim enter "$machine"
  # By name alone, from the loader's cache.
  enter "$machine" env LD_LIBRARY_PATH=/job LD_PRELOAD=libvramshim.so VRAMSHIM_LIMIT=512MiB \
    /job/frames-cuda 2>&1 | expect_job
  enter "$machine" dpkg --verify vramshim
  enter "$machine" apt-get purge -qq -y -o Dpkg::Use-Pty=0 vramshim
  [[ -z $(find "$machine/usr" -name '*vramshim*') ]] || fail "removing the package left files"
}

# expect_versions FAMILY NEWEST FILE...: no file needs a later symbol version than NEWEST.
expect_versions() {
  local newest
  newest=$({ echo "$2" && objdump -p "${@:3}" | grep -oP "0x\S+ \d+ $1_\K.*"; } | sort -V | tail -1)
  [[ $newest == "$2" ]] || fail "the tarball needs $1_$newest"
}

step_tarball() {
  need_root
  local machine=$work/machine-glibc-2.28 package files
  package=$(scripts/package --out "$work/packages" tarball)
  local conda=$deps/glibc-2.28
  local sysroot=$conda/x86_64-conda-linux-gnu/sysroot
  rm -rf --one-file-system "$machine"
  mkdir -p "$machine"/{proc,sys,dev/shm,dev/pts,tmp,usr/bin,opt/tree}
  cp -aL "$sysroot/lib64" "$machine"
  cp -L "$conda/x86_64-conda-linux-gnu/lib/libgcc_s.so.1" "$machine/lib64"
  cp -a /dev/null "$machine/dev"
  tar -C "$machine/opt/tree" --strip-components=1 -xf "$package"

  mapfile -t files < <(find "$machine/opt/tree" -type f \( -path '*/bin/*' -o -name '*.so*' \))
  expect_versions GLIBC 2.28 "${files[@]}"
  expect_versions GCC 7.0.0 "${files[@]}" # the newest in GCC 8's libgcc_s, as of that glibc
  if objdump -p "${files[@]}" | grep -e libstdc++ -e 'PATH */'; then
    fail "the tarball needs the machine that built it"
  fi

  copy_job "$machine/job"
  local run=(env LD_LIBRARY_PATH=/job/ unshare --mount --pid --fork --root="$machine" --mount-proc)
  "${run[@]}" /lib64/libc.so.6 | grep 'version 2\.28'
  "${run[@]}" /opt/tree/bin/vramshim run --limit 512MiB --trace /tmp/trace -- /job/frames-cuda \
    2>&1 | expect_job
  "${run[@]}" /opt/tree/bin/vramshim doctor /job/frames-cuda
  "${run[@]}" /opt/tree/bin/vramshim report /tmp/trace
}
