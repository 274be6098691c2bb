"""`vramshim record`."""

import shlex
import signal

import pytest

from harness import CLI, GIB, MIB, OUT_OF_MEMORY, execute, steps
from jobs import shell_line

ALLOCATE = steps(f"alloc a {MIB}")
TORCH, JAX = "PYTORCH_NO_CUDA_MEMORY_CACHING", "XLA_PYTHON_CLIENT_ALLOCATOR"
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
NUMBA = "NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT"


def record(platform, flags, script, env=None, code=0):
    """`PROGRAM` in the shell script stands for one that allocates."""
    script = script.replace("PROGRAM", shell_line(platform, ALLOCATE))
    return platform.native([CLI, "record", *flags, "--", "sh", "-c", script], env, code)


def advised(run):
    """The files in the suggested command, as a shell reads them."""
    line = run.err.splitlines()[-1]
    words = execute(["bash", "-c", f"printf '%s\\0' {line}"]).out.split("\0")[:-1]
    assert words[:2] == [str(CLI), "report"]
    return words[2:]


def variables(folder, flags, env=None):
    run = execute([CLI, "record", *flags, "--", "env"], env, folder)
    return dict(line.partition("=")[::2] for line in run.out.splitlines()), run.err


def test_the_suggested_command_reports_on_the_run(gpu):
    script = steps(f"alloc a {300 * MIB}", f"alloc b {GIB}")
    run = gpu.native([CLI, "record", "--limit", "1G", "--", *gpu.argv(script)])
    assert run["b"] == OUT_OF_MEMORY
    assert advised(run) == [f"vramshim.{run.pid}.trace"]
    report = execute([CLI, "report", *advised(run)], cwd=gpu.folder).out
    assert "300 MiB" in report
    assert "steps.c" in report


def test_a_peak_that_a_miss_reaches_shows_what_was_cached_beside_it(any_gpu):
    script = any_gpu.argv(steps(f"pairs {30 * MIB} 1", f"alloc a {100 * MIB}"))
    any_gpu.native([CLI, "record", "-o", "t", "--", *script])
    assert "100 MiB live, 30 MiB cached" in execute([CLI, "report", any_gpu.folder / "t"]).out


@pytest.mark.parametrize("output", ["out.trace", "out", "%h-%r.%p.trace", "sub/out.%p"])
def test_every_trace_of_this_run_is_named_and_no_other_file(any_gpu, output):
    (any_gpu.folder / "sub").mkdir()
    script = (
        "echo text >out.1; echo text >out.1.trace; cd sub; PROGRAM; PROGRAM; PMIX_RANK=3 PROGRAM"
    )
    earlier = advised(record(any_gpu, ["-o", output], script))
    traces = [
        str(path.relative_to(any_gpu.folder))
        for path in any_gpu.folder.rglob("*")
        if path.is_file() and path.read_bytes().startswith(b"vramshim trace")
    ]
    assert (len(earlier), sorted(earlier)) == (3, sorted(traces))
    assert len(advised(record(any_gpu, ["-o", output], "PROGRAM"))) == 1
    assert "no trace was written" in record(any_gpu, ["-o", output], "true").err


def test_the_traces_of_another_run_at_the_same_time_are_not_named(any_gpu):
    script = "env -u VRAMSHIM_RUN_START PROGRAM; exec PROGRAM"
    run = record(any_gpu, ["-o", "%p.trace"], script)
    assert (len(advised(run)), len(list(any_gpu.folder.iterdir()))) == (1, 2)


@pytest.mark.parametrize("name", ["it's $(mine) [1]*.trace", "a\x1b[2J'é.trace", "-x", "on"])
def test_any_name_can_be_pasted(any_gpu, name):
    run = record(any_gpu, [f"--output={name}"], "PROGRAM")
    (path,) = advised(run)
    assert (any_gpu.folder / path).samefile(any_gpu.folder / name)
    assert not path.startswith("-")
    assert "\x1b" not in run.err


@pytest.mark.parametrize(
    ("ending", "code"),
    [("exit 7", 7), ("kill -KILL $$", -signal.SIGKILL), ("kill -INT 0", -signal.SIGINT)],
)
def test_the_advice_comes_however_the_program_ends(any_gpu, ending, code):
    assert len(advised(record(any_gpu, [], f"PROGRAM; {ending}", code=code))) == 1


def test_jaxs_and_numbas_caches_are_switched_off_unless_the_user_decided(tmp_path):
    found, said = variables(tmp_path, [], {TORCH: None, PREALLOCATE: None, NUMBA: None})
    assert (TORCH in found, found[PREALLOCATE], found[NUMBA]) == (False, "false", "0")
    assert f"{PREALLOCATE}=false, {NUMBA}=0" in said

    found, said = variables(tmp_path, [], {NUMBA: "9", JAX: None})
    assert (found[NUMBA], JAX in found, NUMBA in said) == ("9", True, False)

    found, said = variables(tmp_path, ["--keep-caches"], {JAX: None})
    assert (JAX in found, "caches" in said) == (False, False)


def test_nvtx_is_sent_to_the_library_unless_the_user_has_chosen_a_tool(tmp_path):
    name = "NVTX_INJECTION64_PATH"
    assert variables(tmp_path, [], {name: None})[0][name].endswith("/libvramshim.so")
    assert variables(tmp_path, [], {name: "mine.so"})[0][name] == "mine.so"


def test_only_rank_0_says_what_to_run(any_gpu):
    for rank in 0, 1:
        words = [CLI, "record", "--stats=off", "--", *any_gpu.argv(steps("pairs 4096 1"))]
        run = any_gpu.native(words, {"PMIX_RANK": rank})
        assert (" report " in run.err, run.err == "") == (rank == 0, rank == 1)


def test_jax_gets_cudas_allocator_only_where_there_is_a_cuda_driver(cuda):
    assert variables(cuda.folder, [], cuda.environment(env={JAX: None}))[0][JAX] == "cuda_async"
    (cuda.folder / "libcuda.so.1").touch()  # hides any driver that this machine has
    no_driver = {JAX: None, "LD_LIBRARY_PATH": cuda.folder}
    assert variables(cuda.folder, [], no_driver)[0][JAX] == "platform"


def test_the_users_own_depth_and_path_are_kept(tmp_path):
    found, _ = variables(tmp_path, [], {"VRAMSHIM_STACKS": "8", "VRAMSHIM_TRACE": "mine"})
    assert (found["VRAMSHIM_STACKS"], found["VRAMSHIM_TRACE"]) == ("8", f"{tmp_path}/mine")
    assert variables(tmp_path, ["--stacks", "16"])[0]["VRAMSHIM_STACKS"] == "16"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o missing/x.trace", "No such file"),
        ("-o missing/%p.trace", "No such file"),
        ("-o .", "it is a folder"),
        ("-o /dev/null", "not a regular file"),
        ("-o /proc/x.trace", "/proc/"),
        ("-o " + "x" * 300, "too long"),
        ("-o ''", "name of a file"),
        ("-o -", "name of a file"),
        ("-o a --trace b", "--trace"),
        ("--trace off", "nothing to record"),
        ("--disable", "nothing to record"),
    ],
)
def test_what_cannot_be_recorded_is_refused_before_the_program_starts(tmp_path, flags, cause):
    run = execute([CLI, "record", *shlex.split(flags), "--", "touch", "started"], None, tmp_path, 2)
    assert cause in run.err
    assert list(tmp_path.iterdir()) == []
