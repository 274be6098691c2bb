# shellcheck shell=bash disable=SC2154
# Steps of scripts/release-check that run the README's commands on a Debian with nothing installed.

need_root() { ((EUID == 0)) || fail "this step needs root"; }

# enter FOLDER COMMAND...: its mounts and processes end with the command.
enter() {
  # shellcheck disable=SC2016
  unshare --mount --pid --fork --kill-child sh -ec '
    mount -t proc proc "$1/proc"
    mount -t sysfs -o ro sysfs "$1/sys"
    mount -t tmpfs shm "$1/dev/shm"
    mount -t devpts -o newinstance,ptmxmode=666 pts "$1/dev/pts"
    exec chroot "$@"' sh "$1" /usr/bin/env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root "${@:2}"
}

# new_root FOLDER
new_root() {
  need_root
  local base=$work/debian
  if [[ ! -d $base ]]; then
    rm -rf --one-file-system "$base.partial"
    debootstrap --variant=minbase "${SUITE:-bookworm}" "$base.partial" ${MIRROR:+"$MIRROR"}
    mv "$base.partial" "$base"
  fi
  rm -rf --one-file-system "$1"
  cp -a "$base" "$1"
  mkdir -p "$1/dev/shm" "$1/dev/pts" "$1/etc/ssl"
  cp -L /etc/hosts /etc/resolv.conf "$1/etc"
  # So that pip trusts what this machine trusts, such as a company's proxy.
  cp -L /etc/ssl/certs/ca-certificates.crt "$1/etc/ssl/host.crt"
  printf '[global]\ncert = /etc/ssl/host.crt\n' >"$1/etc/pip.conf"
}

# as_newcomer root|user COMMAND: runs it in a checkout of the last commit, in that person's root.
as_newcomer() {
  need_root
  local machine=$work/machine-$1 checkout=/srv/vramshim
  if [[ ! -d $machine$checkout ]]; then
    new_root "$machine"
    if [[ $1 == user ]]; then
      enter "$machine" apt-get install -qq -y -o Dpkg::Use-Pty=0 sudo
      enter "$machine" useradd --create-home --shell /bin/bash user
      echo 'user ALL=(ALL) NOPASSWD: ALL' >"$machine/etc/sudoers.d/user"
    fi
    git init --quiet "$machine$checkout"
  fi
  # Files that have not changed keep their times, whoever owns them, and are not compiled again.
  local git=(git -C "$machine$checkout" -c core.checkStat=minimal -c core.trustctime=false)
  enter "$machine" chown -R root: "$checkout"
  "${git[@]}" fetch --quiet "$root" HEAD
  "${git[@]}" reset --quiet --hard FETCH_HEAD
  enter "$machine" chown -R "$1:" "$checkout"
  enter "$machine" su - "$1" -c "cd $checkout && $2"
}

newcomers_demo() {
  as_newcomer "$1" scripts/demo | tee "$work/demo.out"
  expect_job <"$work/demo.out"
  # HIP's is the one that it chooses. CUDA's needs the headers that setup fetched.
  as_newcomer "$1" 'scripts/demo --cuda --no-build' | tee "$work/demo.out"
  expect_job <"$work/demo.out"
}

step_demo_root() { newcomers_demo root; }
step_demo_user() { newcomers_demo user; }
step_test_root() { as_newcomer root scripts/test; }
step_test_user() { as_newcomer user scripts/test; }
