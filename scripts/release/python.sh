# shellcheck shell=bash disable=SC2154
# Steps of scripts/release-check that install with Python's tools, from an account with no
# privileges in a new Debian root.

apt_in() { enter "$1" apt-get install -qq -y -o Dpkg::Use-Pty=0 --no-install-recommends "${@:2}"; }

# new_python_root FOLDER: it has Python, the job, and an account with the environment ~/env.
new_python_root() {
  new_root "$1"
  apt_in "$1" python3-venv
  enter "$1" useradd --create-home --shell /bin/bash user
  copy_job "$1/job"
  as_user "$1" 'python3 -m venv env'
}

# as_user FOLDER COMMAND: with ~/env active, and the simulated driver to be found.
as_user() {
  enter "$1" su - user -c "export PATH=~/env/bin:\$PATH LD_LIBRARY_PATH=/job; $2" 2>&1
}

# expect PATTERN...: each matches a line of the input.
expect() {
  local output pattern
  output=$(cat)
  echo "$output"
  for pattern; do grep -qE -- "$pattern" <<<"$output" || fail "no line matches: $pattern"; done
}

# cap_record_and_report FOLDER COMMAND
cap_record_and_report() {
  local named='main .*frames\.c:[0-9]+'
  as_user "$1" "$2 run --limit 512MiB -- /job/frames-cuda" | expect_job
  as_user "$1" "$2 record --limit 512MiB -o job.trace -- /job/frames-cuda" | expect "$named"
  as_user "$1" "$2 report --html job.html job.trace && test -s job.html" | expect "$named"
  as_user "$1" "$2 doctor /job/frames-cuda" | expect 'libunwind is there'
}

use_module() {
  local script='import vramshim; print(vramshim.release_cache(), "bytes")'
  as_user "$1" "vramshim run -- python -c '$script'" | expect '^0 bytes$'
  as_user "$1" "! python -c '$script'" | expect 'NotActiveError: this process is not under vramshim'
}

# On this machine, in the oldest and the newest Python.
install_in_other_pythons() {
  local version environment=$work/environment
  for version in 3.6 3.15; do
    rm -rf "$environment"
    "$deps/python$version/bin/python3" -m venv "$environment"
    "$environment/bin/pip" install --quiet --upgrade 'pip>=20.3' # the first to know manylinux 2.28
    "$environment/bin/pip" install --no-index "$1"
    "$environment/bin/vramshim" run -- "$environment/bin/python" -c \
      'import vramshim; print(vramshim.is_active(), vramshim.release_cache())' | expect '^True 0$'
  done
}

step_wheel() {
  need_root
  local machine=$work/machine-wheel package wheel
  package=$(scripts/package --out "$work/packages" wheel)
  "$deps/package-tools/bin/auditwheel" show "$package" | tr '\n' ' ' |
    expect 'consistent with +the +following +platform +tag: +"manylinux_2_(1.|2[0-8])_x86_64"'
  install_in_other_pythons "$package"

  new_python_root "$machine"
  if find "$machine/usr" -type l -printf '%f\n' | grep -Ex 'cc|gcc|lib(unwind|dw)\.so.*'; then
    fail "the root is not bare"
  fi
  wheel=/tmp/${package##*/}
  cp "$package" "$machine$wheel"
  as_user "$machine" "pip install --no-index $wheel"
  cap_record_and_report "$machine" vramshim
  use_module "$machine"
  as_user "$machine" "printf q | TERM=xterm script -qec 'vramshim top' /dev/null" |
    cat -v | expect '\^\[\[\?1049h' # it took over the screen
  # A program with another release of libelf, as ROCm's have, still gets its source lines.
  apt_in "$machine" libelf1
  cap_record_and_report "$machine" 'LD_PRELOAD=libelf.so.1 vramshim'
  as_user "$machine" 'pip uninstall --yes vramshim && ! find env -iname "*vramshim*" | grep .'

  local installed=.local/bin/vramshim
  as_user "$machine" "pip install --quiet pipx uv && pipx install $wheel"
  cap_record_and_report "$machine" "$installed"
  as_user "$machine" "pipx uninstall vramshim && uv tool install --offline $wheel"
  cap_record_and_report "$machine" "$installed"
  as_user "$machine" 'uv tool uninstall vramshim'
  as_user "$machine" "pip --python /usr/bin/python3 install --user --break-system-packages $wheel"
  cap_record_and_report "$machine" "$installed"
}

step_pip_git() {
  local machine=$work/machine-pip-git packages
  local install="pip install ${JOBS:+-Ccompile-args=-j$JOBS} git+file:///home/user/checkout"
  new_python_root "$machine"
  apt_in "$machine" git
  git clone --quiet "file://$root" "$machine/home/user/checkout"
  enter "$machine" chown -R user: /home/user/checkout
  as_user "$machine" 'pip install --quiet --upgrade pip'

  # What the first attempt asks for must be enough.
  as_user "$machine" "! $install" | tee "$work/pip-git.out"
  read -ra packages < <(sed -n 's/.*run: sudo apt install //p' "$work/pip-git.out")
  apt_in "$machine" "${packages[@]}"
  as_user "$machine" "$install"

  cap_record_and_report "$machine" vramshim
  use_module "$machine"
  nm -D --defined-only "$machine/home/user/env/lib/libvramshim.so" | grep -w -e hipMalloc -e cuMemAlloc_v2 |
    expect hipMalloc cuMemAlloc_v2
}
