"""The machine's policy, in a private view of /etc and /dev/shm."""

import os
import shlex
import shutil
import signal
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

import nvml_harness
from harness import CLI, GIB, MIB, OK, OUT_OF_MEMORY, PROGRAMS, execute, steps
from jobs import wait_until
from members import Group, on_both_vendors

USERS = {"ada": 1001, "sam": 1002, "builder": 1003}
EXAMPLE = """\
[default]
limit = "1GiB"       # for all of one user's processes together
cache = "max"

[unix-groups.students]
limit = "12.5%"

[users.builder]
limit = "3GiB"
"""
MOST = 800 * MIB
PROBLEM, BAD_USAGE = 1, 2


def with_limit(limit):
    return EXAMPLE.replace("1GiB", limit)


class Machine:
    """Has three users, of whom sam and builder are students."""

    def __init__(self, folder, group):
        self.etc, self.shm, self.group = folder / "etc", folder / "shm", group
        self.policy = self.etc / "vramshim.toml"
        self.adas_file = self.shm / f"vramshim.{USERS['ada']}.=policy"
        self.etc.mkdir()
        self.shm.mkdir()
        shutil.copy("/etc/ld.so.cache", self.etc)
        accounts = "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in USERS.items())
        (self.etc / "passwd").write_text(accounts)
        (self.etc / "group").write_text("students:x:2000:sam,builder\n")
        (self.etc / "nsswitch.conf").write_text("passwd: files\ngroup: files\n")
        self.policy.write_text(EXAMPLE)

    def write_groups(self, text):
        (self.etc / "group").write_text(text)

    def login(self, user="ada", shm_options="bind"):
        """The start of a command line that runs there."""
        etc, shm = (shlex.quote(str(path)) for path in (self.etc, self.shm))
        mounts = f"mount -o bind {etc} /etc && mount -o {shm_options} {shm} /dev/shm"
        unshare = [Path(shutil.which("unshare")), "--map-root-user", "--mount", "--ipc"]
        become = ["unshare", f"--map-user={USERS[user]}", f"--map-group={USERS[user]}"]
        return [*unshare, "sh", "-c", f'{mounts} && exec "$@"', "sh", *become]

    def start(self, gpu, user="ada", under=(), **knobs):
        """A process that has no cap of its own, unless a knob gives one."""
        knobs = {"GROUP": None, "LIMIT": None} | knobs
        return self.group.start(gpu, launcher=[*self.login(user), *under], **knobs)

    def run(self, gpu, command, user="ada", **more):
        return gpu.shimmed([*self.login(user), *gpu.argv(command)], **more)

    def doctor(self, gpu, *words, code=0, **knobs):
        argv = [*self.login(), CLI, "doctor", *words]
        return execute(argv, gpu.environment(**knobs), gpu.folder, code)


@pytest.fixture
def machine(tmp_path):
    if execute(["unshare", "--map-root-user", "--mount", "true"], code=None).code != 0:
        pytest.skip("this system gives no mount namespace")
    with closing(Group()) as group:
        yield Machine(tmp_path, group)


def await_total(member, total):
    wait_until(lambda: member.ask("memory", "total") == total, pause=0.05)


def outlast_a_look():
    time.sleep(1.3)


# --- Whose cap, and over what ---


@on_both_vendors
def test_a_users_processes_share_one_cap_and_other_users_have_their_own(gpu, machine):
    first, second, student, builder = (machine.start(gpu, user) for user in ("ada", *USERS))
    totals = [member.ask("memory", "total") for member in (first, student, builder)]
    assert totals == [GIB, 512 * MIB, 3 * GIB]
    first.do("alloc", MOST)
    assert second.ask("memory", "free") == GIB - MOST
    assert second.ask("alloc", MOST) == OUT_OF_MEMORY
    second.do("alloc", GIB - MOST)
    builder.do("alloc", 2 * GIB)
    run = second.leave()
    assert run.said(
        "800 MiB by other processes, cap 1 GiB for this user (/etc/vramshim.toml, line 2)"
    )
    assert run.said(f"800 MiB in pid {first.pid}")


@pytest.mark.parametrize("knobs", [{}, {"POOL": "off"}, {"POOL": "arena"}, {"GROUP": "own"}])
def test_what_one_process_frees_or_dies_with_goes_to_the_next(any_gpu, machine, knobs):
    first, second = machine.start(any_gpu, **knobs), machine.start(any_gpu)
    for _ in range(2):  # the second time round, the allocation is a cache hit
        first.do("alloc", MOST)
        assert second.ask("memory", "free") == GIB - MOST
        first.do("free", 1)
    second.do("alloc", MOST)
    assert first.ask("alloc", MOST) == OUT_OF_MEMORY
    second.kill()
    first.do("alloc", GIB)
    first.leave()
    assert not machine.adas_file.exists()


def test_processes_that_race_never_pass_the_cap_together(cuda, machine):
    members = [machine.start(cuda, GROUP=f"g{i % 2}" if i < 4 else None) for i in range(6)]
    for _ in range(10):
        for member in members:
            member.send("alloc", 300 * MIB)
        winners = [member for member in members if member.answer() == OK]
        assert len(winners) == 3
        for member in winners:
            member.do("free", 1)


def test_a_stopped_process_is_named_and_holds_nobody_up_for_good(any_gpu, machine):
    sleeper, asker = machine.start(any_gpu).cache(MOST), machine.start(any_gpu)
    sleeper.stop()
    assert asker.ask("alloc", MOST) == OUT_OF_MEMORY
    os.kill(sleeper.pid, signal.SIGCONT)
    wait_until(lambda: asker.ask("alloc", MOST) == OK)
    assert asker.leave().said(f"{sleeper.pid}")


@pytest.mark.parametrize(
    ("knobs", "said"),
    [
        ({"LIMIT": "2GiB"}, "a job's cap of 2 GiB cannot raise that"),
        ({"LIMIT": "2GiB", "GROUP": "own"}, "a job's cap of 2 GiB cannot raise that"),
        ({"LIMIT": "none"}, "refused 1.5 GiB"),
        ({"DISABLE": 1}, "VRAMSHIM_DISABLE=1 would loosen the policy's cap"),
        ({"POLICY": "mine.toml"}, "refused 1.5 GiB"),
        ({"POLICY": "none"}, "refused 1.5 GiB"),
    ],
)
def test_no_knob_raises_it(any_gpu, machine, knobs, said):
    (any_gpu.folder / "mine.toml").write_text('[users.ada]\nlimit = "3GiB"\n')
    member = machine.start(any_gpu, **knobs)
    assert member.ask("alloc", 1536 * MIB) == OUT_OF_MEMORY
    assert member.do("alloc", GIB).leave().said(said)


def test_disable_holds_where_the_driver_is_found_by_name_too(cuda, machine):
    command = nvml_harness.script("start", "cuda c")
    env = nvml_harness.machine(cuda)
    assert machine.run(cuda, command, env=env, DISABLE=1)["c.total"] == GIB
    machine.policy.write_text(with_limit("none"))
    assert machine.run(cuda, command, env=env, DISABLE=1)["c.total"] == 4 * GIB


def test_vramshim_limit_lowers_it_and_never_raises_it(any_gpu, machine):
    member = machine.start(any_gpu, GROUP="lab", LIMIT="512MiB").do("alloc", MIB)
    for asked, total in [("3GiB", GIB), ("256MiB", 256 * MIB), ("none", GIB)]:
        execute([*machine.login(), CLI, "limit", "lab", asked])
        assert member.ask("memory", "total") == total
        assert member.ask("alloc", total) == OUT_OF_MEMORY
    assert execute([*machine.login(), CLI, "limit", "=policy", "3GiB"], code=None).code != 0


def test_a_job_under_run_counts_against_its_own_cap_and_the_users(any_gpu, machine):
    run = [CLI, "run", "--limit", "600MiB", "--"]
    job, other = machine.start(any_gpu, under=run), machine.start(any_gpu)
    assert job.ask("alloc", 700 * MIB) == OUT_OF_MEMORY
    job.do("alloc", 500 * MIB)
    assert other.ask("alloc", 600 * MIB) == OUT_OF_MEMORY
    job.do("free", 1)
    other.do("alloc", MOST)
    assert job.ask("memory", "free") == GIB - MOST
    assert job.ask("alloc", 500 * MIB) == OUT_OF_MEMORY
    other.do("free", 1)
    job.do("alloc", 600 * MIB)


def test_a_further_file_stands_alone_and_outlasts_a_tidy_program(any_gpu, machine):
    machine.policy.rename(any_gpu.folder / "mine.toml")
    command = steps("chdir /", "unsetenv", "info seen")
    assert machine.run(any_gpu, command, POLICY="mine.toml")["seen.total"] == GIB
    elsewhere = [CLI, "run", "--", "env", "-C", "/", *any_gpu.argv(steps("info seen"))]
    run = machine.run(any_gpu, elsewhere, POLICY="mine.toml")
    assert (run["seen.total"], run.err) == (GIB, "")


def test_it_sets_defaults_and_a_cap_on_pinned_memory(any_gpu, machine):
    machine.policy.write_text('[default]\npool = "off"\nhost-limit = "8MiB"\n')
    assert machine.start(any_gpu).cache(MOST).ask("memory", "held") == 0
    member = machine.start(any_gpu, POOL="blocks", CACHE="max", HOST_LIMIT="1GiB")
    assert member.cache(MOST).ask("memory", "held") == MOST
    assert [member.ask("pin", size * MIB) for size in (16, 4)] == [OUT_OF_MEMORY, OK]
    assert not machine.adas_file.exists()


def test_nvml_shows_the_cap_and_what_the_users_processes_hold(cuda, machine):
    machine.start(cuda).do("alloc", 300 * MIB)
    command = nvml_harness.script("nvml before", "start", "alloc a 100", "nvml n")

    def shown(label):
        run = machine.run(cuda, command, env=nvml_harness.machine(cuda))
        return nvml_harness.shown(run, label)

    assert shown("n") == (1024, 400, 624)
    assert shown("before") == (1024, 300, 724)


def test_a_program_that_gets_round_the_cap_is_reported(cuda, machine):
    deeply = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1], os.RTLD_DEEPBIND).use_gpu()"
    command = [nvml_harness.script()[0], "-c", deeply, PROGRAMS / "plugin-cuda.so"]
    assert machine.run(cuda, command).said("the cap was bypassed")


def test_a_process_that_uses_no_gpu_never_reads_the_file(any_gpu, machine):
    machine.policy.write_text("broken")
    os.utime(machine.policy, (0, 0))
    loads_driver = f"import ctypes; ctypes.CDLL('{any_gpu.simulator}')"
    assert machine.run(any_gpu, [nvml_harness.script()[0], "-c", loads_driver]).err == ""
    assert machine.policy.stat().st_atime == 0
    assert not list(machine.shm.iterdir())


# --- Edits ---


def save_in_place(path, text):
    with path.open("w") as file:
        time.sleep(0.05)
        file.write(text)


def save_by_rename(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").rename(path)


def save_after_backup(path, text):
    path.rename(path.with_suffix(".toml~"))
    time.sleep(0.05)
    path.write_text(text)


def test_an_edit_reaches_a_running_job_however_it_is_saved(any_gpu, machine):
    member = machine.start(any_gpu).do("alloc", MIB)
    for size, save in enumerate([save_in_place, save_by_rename, save_after_backup], 2):
        save(machine.policy, with_limit(f"{size * 600}MiB"))
        wait_until(lambda size=size: member.ask("alloc", size * 600 * MIB - 2 * MIB) == OK, 0.05)
        assert member.ask("alloc", 4 * MIB) == OUT_OF_MEMORY
        member.do("free", 1)


def test_a_lower_cap_takes_the_cache_of_a_job_that_sleeps(any_gpu, machine):
    member = machine.start(any_gpu).do("alloc", 200 * MIB).cache(MOST)
    machine.policy.write_text(with_limit("100MiB"))
    wait_until(lambda: member.ask("memory", "held") == 200 * MIB, 0.05)
    assert member.ask("alloc", MIB) == OUT_OF_MEMORY


@pytest.mark.parametrize("pool", ["blocks", "off"])
def test_a_first_policy_reaches_a_job_at_its_next_miss_and_so_does_its_removal(
    any_gpu, machine, pool
):
    machine.policy.unlink()
    early = machine.start(any_gpu, POOL=pool).do("alloc", MOST).cache(MIB)
    machine.policy.write_text(EXAMPLE)
    outlast_a_look()
    early.do("alloc", 2 * MIB)
    assert machine.start(any_gpu).ask("alloc", MOST) == OUT_OF_MEMORY
    machine.policy.unlink()
    wait_until(lambda: early.ask("alloc", 2 * GIB) == OK, 0.05)
    assert early.leave().said("the policy no longer gives this user a cap")


def test_a_mistake_refuses_new_processes_and_leaves_running_ones_their_cap(any_gpu, machine):
    running = machine.start(any_gpu).do("alloc", MIB)
    machine.policy.write_text(EXAMPLE.replace('"1GiB"', "2GiB"))
    new = machine.start(any_gpu)
    assert new.ask("alloc", MIB) == OUT_OF_MEMORY
    outlast_a_look()
    assert running.ask("alloc", GIB) == OUT_OF_MEMORY
    running.do("alloc", MOST)
    machine.policy.write_text(with_limit("2GiB"))
    for member in (running, new):
        await_total(member, 2 * GIB)
    new.do("alloc", GIB)
    assert running.ask("alloc", GIB) == OUT_OF_MEMORY
    (kept,), (refused,) = (one.leave().said("toml, line 2: ") for one in (running, new))
    assert kept.endswith("this process keeps the last valid policy")
    assert refused.endswith("GPU memory is refused until that is corrected")


@pytest.mark.parametrize("text", ["", "\n"])
def test_a_file_that_is_left_empty_lifts_no_running_jobs_cap(any_gpu, machine, text):
    further = any_gpu.folder / "mine.toml"
    further.write_text('[default]\ndecay = "60s"\n')
    running = machine.start(any_gpu, POLICY=further).do("alloc", MIB)
    for edit in (lambda: machine.policy.write_text(text), further.touch):
        edit()
        outlast_a_look()
        assert running.ask("alloc", 2 * GIB) == OUT_OF_MEMORY
    assert len(running.leave().said("/etc/vramshim.toml is empty")) == 1
    assert machine.start(any_gpu).do("alloc", MIB).leave().said("is empty, so it sets no cap")


def test_a_jobs_broken_file_holds_up_no_edit_of_the_machines(any_gpu, machine):
    further = any_gpu.folder / "mine.toml"
    further.write_text('[default]\ndecay = "60s"\n')
    running = machine.start(any_gpu, POLICY=further).cache(MOST)
    further.unlink()
    machine.policy.write_text(with_limit("256MiB"))
    wait_until(lambda: running.ask("memory", "held") == 0, 0.05)
    assert running.ask("memory", "total") == 256 * MIB


@pytest.mark.parametrize(
    ("user", "name", "typo"), [("sam", "students", "studnets"), ("builder", "builder", "bulider")]
)
def test_a_misspelt_name_lifts_no_running_jobs_cap(any_gpu, machine, user, name, typo):
    policy = EXAMPLE.replace("3GiB", "256MiB")
    machine.policy.write_text(policy)
    running = machine.start(any_gpu, user).do("alloc", MIB)
    before = running.ask("memory", "total")
    machine.policy.write_text(policy.replace(name, typo))
    outlast_a_look()
    assert running.ask("memory", "total") == before
    assert f"'{typo}'; this process keeps" in running.leave().said("there is no")[0]


def test_a_unix_group_that_cannot_be_found_lifts_no_cap_until_it_is_back(any_gpu, machine):
    running = machine.start(any_gpu).do("alloc", MIB)
    machine.write_groups("")
    machine.policy.write_text(EXAMPLE + "# a comment\n")
    new = [machine.start(any_gpu, user).do("alloc", MIB) for user in USERS]
    outlast_a_look()
    totals = [member.ask("memory", "total") for member in (running, *new)]
    assert totals == [GIB, 512 * MIB, 512 * MIB, 3 * GIB]
    machine.write_groups("students:x:2000:sam,builder\n")
    await_total(new[0], GIB)
    assert new[0].leave().said("line 5: there is no Unix group 'students', so its cap holds for")


def test_a_name_that_is_lost_lifts_no_cap_and_holds_up_no_edit(any_gpu, machine):
    policy = EXAMPLE.replace("3GiB", "256MiB")
    machine.policy.write_text(policy)
    running = [machine.start(any_gpu, user).do("alloc", MIB) for user in USERS]
    accounts = (machine.etc / "passwd").read_text()
    (machine.etc / "passwd").write_text("")
    machine.write_groups("")
    machine.policy.write_text(policy.replace("1GiB", "900MiB"))
    await_total(running[0], 900 * MIB)
    outlast_a_look()
    assert [member.ask("memory", "total") for member in running[1:]] == [512 * MIB, 256 * MIB]
    late = machine.start(any_gpu, "builder").do("alloc", MIB)
    (machine.etc / "passwd").write_text(accounts)
    await_total(late, 256 * MIB)


def test_a_look_up_that_has_failed_is_made_again(any_gpu, machine):
    (machine.etc / "group").chmod(0)
    member = machine.start(any_gpu, "sam")
    assert member.ask("alloc", MIB) == OUT_OF_MEMORY
    (machine.etc / "group").chmod(0o644)
    await_total(member, 512 * MIB)


def test_a_job_that_learns_of_its_cap_from_a_query_answers_its_peers(any_gpu, machine):
    machine.policy.unlink()
    early = machine.start(any_gpu, CACHE="max").cache(MOST)
    machine.policy.write_text(EXAMPLE)
    await_total(early, GIB)
    machine.start(any_gpu).do("alloc", MOST)


def test_a_process_that_starts_on_a_mistake_is_told_and_counts_managed_memory(cuda, machine):
    machine.policy.write_text('[default]\nlog = "off"\nlimt = "1GiB"\n')
    command = ["ordering/ordering", "info seen", "sleep 2500", f"managed m {2 * GIB}"]
    mend = threading.Timer(1, machine.policy.write_text, [EXAMPLE])
    mend.start()
    run = machine.run(cuda, command, MANAGED="ignore")
    mend.join()
    assert run["m"] == OUT_OF_MEMORY and run.said("'limt' is not a knob")


def test_root_in_a_rootless_container_is_counted_as_the_user(any_gpu, machine):
    machine.start(any_gpu, "sam").do("alloc", 300 * MIB)
    inside = machine.start(any_gpu, "sam", under=["unshare", "--map-root-user"])
    assert inside.ask("memory", "free") == 212 * MIB


def test_a_default_group_is_that_of_a_capped_job_too(any_gpu, machine):
    machine.policy.write_text('[default]\ngroup = "lab"\n')
    job = machine.start(any_gpu, under=[CLI, "run", "--limit", "600MiB", "--"])
    assert job.do("alloc", MIB).leave().messages == []


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.symlink_to("gone"), "No such file"),
        (Path.mkdir, "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.touch(0), "Permission denied"),
    ],
)
def test_a_file_that_cannot_be_read_is_a_mistake(any_gpu, machine, spoil, said):
    machine.policy.unlink()
    spoil(machine.policy)
    run = machine.run(any_gpu, steps("info seen"))
    assert run["seen.total"] == 0
    assert said in run.said("/etc/vramshim.toml cannot be read")[0]


def test_so_is_a_further_file_that_is_not_there(any_gpu, machine):
    member = machine.start(any_gpu, POLICY="/etc/typo.toml")
    assert member.ask("alloc", MIB) == OUT_OF_MEMORY
    assert member.leave().said("/etc/typo.toml cannot be read")


# --- The file in which a user's processes are counted ---


def test_jobs_that_outlive_a_logout_are_counted_again(any_gpu, machine):
    early = machine.start(any_gpu).do("alloc", MOST)
    machine.adas_file.unlink()
    late = machine.start(any_gpu)
    wait_until(lambda: late.ask("memory", "free") == GIB - MOST, 0.05)
    assert late.ask("alloc", MOST) == OUT_OF_MEMORY
    early.do("free", 1)
    late.do("alloc", MOST)
    assert early.leave().err == ""


def test_logouts_cost_a_job_one_descriptor_in_all(cuda, machine):
    job = machine.start(cuda).do("alloc", MIB).do("alloc", MOST)
    at_first = len(os.listdir(f"/proc/{job.pid}/fd"))
    for _ in range(3):
        machine.adas_file.unlink()
        wait_until(machine.adas_file.exists, 0.05)
    wait_until(lambda: len(os.listdir(f"/proc/{job.pid}/fd")) <= at_first + 1)


def test_emptying_it_lifts_no_cap(any_gpu, machine):
    first, second = (
        machine.start(any_gpu).do("alloc", MOST),
        machine.start(any_gpu).do("alloc", MIB),
    )
    os.truncate(machine.adas_file, 0)
    assert second.ask("alloc", MOST) == OUT_OF_MEMORY
    first.do("free", 1)
    second.do("alloc", MOST)


def test_a_damaged_one_refuses_until_it_is_removed(any_gpu, machine):
    machine.adas_file.touch(0o600)
    machine.adas_file.write_text("rubbish")
    member = machine.start(any_gpu)
    assert member.ask("alloc", MIB) == OUT_OF_MEMORY
    assert "=policy, is damaged" in machine.doctor(any_gpu, code=PROBLEM).out
    machine.adas_file.unlink()
    assert len(member.do("alloc", MIB).leave().said("=policy, is damaged")) == 1


def test_where_there_can_be_none_each_process_is_capped_alone(any_gpu, machine):
    command = [*machine.login(shm_options="bind,ro"), *any_gpu.argv(steps("info seen"))]
    run = any_gpu.shimmed(command)
    assert run["seen.total"] == GIB
    assert run.said("the policy's cap holds for this process alone")


# --- The doctor ---


def policy_section(run):
    lines = run.out.split("\nPolicy\n")[1].split("\n\n")[0].splitlines()
    return [" ".join(line.replace("/etc/vramshim.toml, ", "").split()) for line in lines]


def test_the_doctor_shows_what_applies_to_whom(cuda, machine):
    cache = "cache = max (line 3)"
    assert policy_section(machine.doctor(cuda)) == [
        "ok /etc/vramshim.toml is valid",
        *["by default:", "limit = 1 GiB (line 2)", cache],
        *["members of students:", "limit = 12.5% (line 6)", cache],
        *["user builder:", "limit = 3 GiB (line 9)", cache],
        *["you (ada):", "limit = 1 GiB (line 2)", cache],
    ]
    run = machine.doctor(cuda, "--user", "sam")
    assert policy_section(run)[1:] == ["user sam:", "limit = 12.5% (line 6)", cache]
    assert "CACHE is max, from cache=max (/etc/vramshim.toml, line 3)" in run.out
    assert "no user 'eve'" in machine.doctor(cuda, "--user", "eve", code=BAD_USAGE).err


def test_the_doctor_names_every_mistake_and_every_name_that_is_nobodys(cuda, machine):
    def problems(text):
        machine.policy.write_text(text)
        lines = policy_section(machine.doctor(cuda, code=PROBLEM))
        return [line.removeprefix("PROBLEM ") for line in lines if line.startswith("PROBLEM")]

    assert problems(EXAMPLE.replace("cache", "cahce").replace("3GiB", "3\\u001b[2J")) == [
        "line 3: 'cahce' is not a knob; the nearest is cache",
        "line 9: limit = '3\\x1b[2J' is not valid: give a size (\"8GiB\"), "
        'a share ("25%") or "none"',
    ]
    assert problems(EXAMPLE.replace("students", "pupils").replace("builder", "bulider")) == [
        "line 5: there is no Unix group 'pupils', so any cap there holds for everyone",
        "line 8: there is no user 'bulider', so this applies to nobody",
    ]
    machine.policy.chmod(0o600)
    assert "chmod a+r /etc/vramshim.toml" in problems(EXAMPLE)[0]


def test_the_policys_defaults_do_not_reach_the_doctors_test(cuda, machine):
    machine.policy.write_text('[default]\nspill = "1GiB"\ntrace = "on"\nretry = "10min"\n')
    assert "one past a test cap refused" in machine.doctor(cuda).out
    assert not list(cuda.folder.glob("*.trace"))


def test_a_cap_that_is_used_up_is_no_problem_to_the_doctor(cuda, machine):
    machine.start(cuda).do("alloc", GIB)
    out = machine.doctor(cuda, code=3).out
    assert "your cap has no room for a test" in out and "1 GiB by other processes" in out
