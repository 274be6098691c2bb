# shellcheck shell=bash
# Runs in the new root of scripts/release/recipes.sh, as the administrator of a server would.
set -euxo pipefail
[[ $0 == /recipes/inside.sh ]] # it adds accounts, and must never run on the host
cd /tmp
trap 'tail -n 20 /tmp/*.log' ERR

# recipe FIRST_LINE: the example of the installed manual that starts so.
recipe() {
  awk -v first="    $1" 'index($0, first) == 1 { on = 1 } on && /^[^ ]/ { exit } on' \
    /usr/share/doc/vramshim/docs/sharing.md | sed 's/^    //' | grep .
}

eventually() {
  for _ in {1..120}; do
    if "$@"; then return; fi
    sleep 1
  done
  return 1
}

# Slurm resolves no name on a machine whose only address is 127.0.0.1.
hostname node
ip link set lo up
ip address add 192.0.2.1/32 dev lo
printf '127.0.0.1 localhost\n192.0.2.1 node\n' >/etc/hosts
: >/etc/resolv.conf
ldconfig
groupadd students
useradd --create-home ada
useradd --create-home --groups students sam

# --- Slurm ---

cat >/etc/slurm/slurm.conf <<'END'
ClusterName=recipes
SlurmctldHost=node
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/pgid
SlurmdParameters=config_overrides
NodeName=node CPUs=2
PartitionName=all Nodes=node Default=YES
END
recipe TaskProlog= >>/etc/slurm/slurm.conf
echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf # it is not used, and none is mounted here
install -d -o munge /run/munge
runuser -u munge -- munged
slurmctld -D &>slurmctld.log &
slurmd -D &>slurmd.log &
node_is_idle() { [[ $(sinfo --noheader --format=%t) == idle ]]; }
eventually node_is_idle

# expect_tasks TOTAL GRANTED [VARIABLE...]: what each of two tasks sees, in MiB, and how many of
# them get 600 MiB.
expect_tasks() {
  local meeting
  meeting=$(runuser -u ada -- mktemp -d)
  runuser -u ada -- env "${@:3}" timeout 120 srun --ntasks=2 \
    python3 /recipes/task.py "$meeting" | tee tasks.log
  [[ $(grep -c "^total=$1 " tasks.log) == 2 && $(grep -c ' granted=True' tasks.log) == "$2" ]]
}
expect_tasks 4096 2
expect_tasks 1024 1 VRAMSHIM_LIMIT=1GiB

status=0
runuser -u ada -- env VRAMSHIM_LIMIT=lots srun true &>tasks.log || status=$?
((status != 0))
grep "VRAMSHIM_LIMIT='lots' is not valid" tasks.log

# shellcheck disable=SC2016
own_way=$(recipe 'srun vramshim' | sed 's/16GiB/700MiB/; s|./solver|python3 /recipes/task.py $(mktemp -d)|')
runuser -u ada -- salloc --ntasks=2 sh -c "$own_way" | tee tasks.log
[[ $(grep -c '^total=700 ' tasks.log) == 2 && $(grep -c ' granted=True' tasks.log) == 1 ]]
vramshim report stats.{0,1}.json

recipe '#!/bin/sh' | sed 's/16GiB/800MiB/' | install /dev/stdin /etc/slurm/task-prolog
sed -i 's|^TaskProlog=.*|TaskProlog=/etc/slurm/task-prolog|' /etc/slurm/slurm.conf
scontrol reconfigure
eventually expect_tasks 800 1

recipe '[default]' | sed 's/"8GiB"/"1100MiB"/' >/etc/vramshim.toml
expect_tasks 1100 1 VRAMSHIM_LIMIT=3GiB

# --- JupyterHub ---

vramshim doctor
token=$(head -c 24 /dev/urandom | base64 | tr -d +/)
cat >jupyterhub_config.py <<END
c.JupyterHub.bind_url = "http://127.0.0.1:8000"
c.JupyterHub.services = [{"name": "check", "api_token": "$token"}]
c.JupyterHub.load_roles = [
    {"name": "check", "services": ["check"], "scopes": ["admin:users", "admin:servers", "access:servers"]}
]
c.Spawner.http_timeout = c.Spawner.start_timeout = 300
END
recipe c.Spawner.environment >>jupyterhub_config.py
jupyterhub &>jupyterhub.log &
python3 /recipes/kernels.py "$token"
