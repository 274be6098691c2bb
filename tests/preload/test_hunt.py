"""From a real program to its source lines: `vramshim record`, then `vramshim report`."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from conftest import platform
from harness import BUILD, CLI, MIB, ROOT, execute
from reports import Row, part, pprof_top, report, rows

SOURCES = ROOT / "tests/hunt"
BUILT = BUILD / "tests/hunt"


def line_of(source, comment):
    """ "file:line" of the line that ends with the comment."""
    lines = (SOURCES / source).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if re.search(f"(//|#) {comment}$", line)]
    return f"{source}:{number}"


def record(gpu, *command, code=0):
    trace = gpu.folder / "hunt.trace"
    words = [CLI, "record", "--limit", "1GiB", "-o", trace, "--", *command]
    execute(words, gpu.environment(), gpu.folder, code)
    return trace


def test_names_the_lines_of_a_hip_program_that_leaks_until_it_is_refused(hip):
    def at(comment):
        return line_of("leaky.cpp", comment)

    trace = record(hip, BUILT / f"leaky-{hip.name}", code=1)
    text = report(trace, cwd=SOURCES).out
    first_screen = "\n".join(text.splitlines()[:24]) + "\n"

    call = f"device_floats  {at('the call')} (inlined)"
    failure = part(first_screen, "Out of memory")
    assert "the cap refused 96 MiB" in failure and "960 MiB live" in failure
    assert "cap 1 GiB" in failure and f"Solver::step  {at('the victim')}" in failure
    assert rows(first_screen, "Held at the failure") == [
        Row("704 MiB", 22, [call, f"Solver::save  {at('the leak')}", f"main  {at('saves')}"]),
        Row("256 MiB", 1, [call, f"main  {at('the grid')}"]),
    ]
    peak = rows(text, "Held at the peak")
    assert [(row.size, row.count) for row in peak] == [
        ("672 MiB", 21),
        ("256 MiB", 1),
        ("96 MiB", 1),
    ]
    assert "960 MiB in 23 allocations" in part(text, "Leaked")
    busiest = rows(text, "Allocated most often")[0]
    assert (busiest.count, busiest.frames[-1]) == (110, f"main  {at('steps')}")
    assert "Note" not in text and "First refusal" not in text


def test_names_the_lines_of_a_numba_script_that_leaks_until_it_is_refused(cuda):
    def at(comment):
        return line_of("leaky.py", comment)

    trace = record(cuda, Path(sys.executable), SOURCES / "leaky.py", code=1)
    profile = cuda.folder / "hunt.pb.gz"
    text = report(trace, "--pprof", profile, cwd=SOURCES).out
    first_screen = "\n".join(text.splitlines()[:24]) + "\n"

    assert f"step  {at('the victim')}, through numba" in part(first_screen, "Out of memory")
    assert rows(first_screen, "Held at the failure") == [
        Row("704 MiB", 22, [f"save  {at('the leak')}, through numba", f"<module>  {at('saves')}"]),
        Row("256 MiB", 1, [f"<module>  {at('the grid')}, through numba"]),
    ]
    assert "the last of 2 refusals" in text, "numba tries twice, and has no deferred free to make"
    assert "By library" not in text, "there is only one"
    assert "site-packages" not in text
    assert "numba/cuda/cudadrv/driver.py" in report(trace, "--libraries").out
    assert pprof_top(profile, "failure", r"-show=leaky\.py") == {
        f"save {SOURCES / at('the leak')}": 704 * MIB,
        f"<module> {SOURCES / at('the grid')}": 256 * MIB,
    }


def test_a_refusal_that_numba_recovers_from_is_shown_too(cuda):
    script = [sys.executable, SOURCES / "leaky.py"]
    cuda.native([CLI, "record", "--keep-caches", "--limit", "1G", "-o", "t", "--", *script], code=1)
    text = report(cuda.folder / "t", cwd=SOURCES).out
    deferred = rows(text, "Held at the first refusal")[-1]
    assert line_of("leaky.py", "the victim") in deferred.frames[0]


@pytest.fixture
def system_hip(tmp_path):
    return platform("hip", tmp_path)


def build_plugin(path, *flags, compiler="c++"):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    words = [compiler, "-O2", "-shared", "-fPIC", *flags, "-o", path, SOURCES / "plugin.cpp"]
    execute(words, cwd=path.parent)
    return path


def copy_plugin(path):
    path.parent.mkdir(exist_ok=True)
    return Path(shutil.copy(BUILT / "libplugin.so", path))


def without_sources(gpu, *command):
    """Under a bare preload, nothing keeps the binaries' lines in the trace."""
    gpu.shimmed(list(command), STACKS="on", TRACE="bare.trace")
    return gpu.folder / "bare.trace"


def plugin_report(trace, *flags):
    return report(trace, "--depth", "4", *flags, cwd=SOURCES).out


def assert_has_the_plugins_lines(row):
    comments = ["in a template", "in a lambda", "in a static function", "in an export"]
    places = [re.search(r"plugin\.cpp:\d+", frame) for frame in row.frames]
    assert [place and place[0] for place in places] == [line_of("plugin.cpp", c) for c in comments]
    assert re.fullmatch(r"(shapes::Mesh::)?grow .* \(inlined\)", row.frames[0])
    assert row.frames[1].startswith("shapes::build::") and "::operator()  " in row.frames[1]
    assert row.frames[2].startswith("shapes::build  ") and row.frames[3].startswith("plugin_run  ")


def assert_has_no_lines(text, note):
    assert "plugin.cpp" not in text
    assert "plugin.so" in part(text, f"Note: {note}")


@pytest.mark.parametrize(
    "compiler, flags",
    [("c++", "-g"), ("c++", "-gdwarf-4 -gz"), ("c++", "-g -flto"), ("clang++-19", "-g")],
)
def test_names_the_lines_of_an_unloaded_plugin_however_it_was_built(system_hip, compiler, flags):
    plugin = build_plugin(system_hip.folder / "plugin.so", *flags.split(), compiler=compiler)
    text = plugin_report(record(system_hip, BUILT / "host", plugin))
    assert_has_the_plugins_lines(rows(text, "Held at the peak")[0])


def test_tells_apart_plugins_that_took_the_same_addresses_in_turn(system_hip):
    first, second = (copy_plugin(system_hip.folder / name) for name in ("one.so", "two.so"))
    text = plugin_report(record(system_hip, BUILT / "host", first, second, second))
    libraries = [line.split()[:3] for line in part(text, "By library").splitlines()[2:]]
    assert libraries == [["two.so", "8", "MiB"], ["one.so", "4", "MiB"]]


def test_merges_the_sites_of_processes_that_loaded_their_code_at_other_addresses(system_hip):
    plugin, other = (copy_plugin(system_hip.folder / name) for name in ("plugin.so", "other.so"))
    for rank, plugins in enumerate([[plugin], [other, plugin, plugin]]):
        environment = {"OMPI_COMM_WORLD_RANK": rank}
        system_hip.shimmed([BUILT / "host", *plugins], environment, STACKS=32, TRACE="%r.trace")
    text = plugin_report(system_hip.folder / "0.trace", system_hip.folder / "1.trace")
    merged = rows(text, "Held, each at its peak")
    assert [(row.size, row.count) for row in merged] == [("12 MiB", 3), ("4 MiB", 1)]
    assert_has_the_plugins_lines(merged[0])
    assert "the worst is rank 1" in text


def test_says_when_a_binary_is_missing_or_changed_and_finds_the_old_one_in_a_folder(system_hip):
    plugin = copy_plugin(system_hip.folder / "plugin.so")
    trace = without_sources(system_hip, BUILT / "host", plugin)
    plugin.unlink()
    assert_has_no_lines(plugin_report(trace), "Missing")
    plugin.write_text("no ELF")
    assert_has_no_lines(plugin_report(trace), "Changed")
    build_plugin(plugin, "-g", "-O0")
    text = plugin_report(trace)
    assert_has_no_lines(text, "Changed")
    assert re.fullmatch(r"plugin\.so\+0x\w+", rows(text, "Held at the peak")[0].frames[0])

    kept = copy_plugin(system_hip.folder / "kept/plugin.so")
    text = plugin_report(trace, "--binaries", kept.parent)
    assert_has_the_plugins_lines(rows(text, "Held at the peak")[0])
    assert "Note" not in text


def test_a_binary_without_a_build_id_is_trusted_only_while_untouched(system_hip):
    plugin = build_plugin(system_hip.folder / "plugin.so", "-g", "-Wl,--build-id=none")
    trace = without_sources(system_hip, BUILT / "host", plugin)
    assert_has_the_plugins_lines(rows(plugin_report(trace), "Held at the peak")[0])
    plugin.touch()
    assert_has_no_lines(plugin_report(trace), "Changed")


def test_says_when_a_binary_is_stripped_and_reads_its_separate_debug_file(system_hip):
    plugin = copy_plugin(system_hip.folder / "plugin.so")
    trace = without_sources(system_hip, BUILT / "host", plugin)
    debug = system_hip.folder / "debug/plugin.so.debug"
    debug.parent.mkdir()
    execute(["objcopy", "--only-keep-debug", plugin, debug])

    execute(["objcopy", "--strip-debug", plugin])
    text = plugin_report(trace)
    assert_has_no_lines(text, "No debug information")
    assert "from shapes::build  plugin.so+0x" in text

    execute(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", plugin])
    assert_has_no_lines(plugin_report(trace), "Stripped")
    in_folder = plugin_report(trace, "--binaries", debug.parent)
    assert_has_the_plugins_lines(rows(in_folder, "Held at the peak")[0])
    beside = debug.rename(system_hip.folder / debug.name)
    assert_has_the_plugins_lines(rows(plugin_report(trace), "Held at the peak")[0])

    build_plugin(beside, "-g", "-O0")  # another build's
    assert_has_no_lines(plugin_report(trace), "Stripped")


def test_shortens_cpp_names(system_hip):
    plugin = copy_plugin(system_hip.folder / "plugin.so")
    trace = without_sources(system_hip, BUILT / "host", plugin)
    for symbol, name in {
        "_ZN15linear_operatorIfE5applyEv.isra.0": "linear_operator::apply",
        "_ZN12_GLOBAL__N_14Grid4nameB5cxx11Ev": "Grid::name",
        "_ZN4GridlsIiEERS_T_": "Grid::operator<<",
        "_ZN4GridssIiEEiT_": "Grid::operator<=>",
        "_ZN4GridnwEm": "Grid::operator new",
        "_Z4makeIiEDTgtfp_Li1EET_": "make",
        "_ZZNKR4Grid3runEvENKUliE_clEi": "Grid::run::{lambda#1}::operator()",
    }.items():
        change = ["--strip-debug", f"--redefine-sym=plugin_run={symbol}"]
        execute(["objcopy", *change, BUILT / "libplugin.so", plugin])
        assert f"from {name}  plugin.so+0x" in plugin_report(trace)


def test_asks_no_debuginfod_server(system_hip):
    plugin = build_plugin(
        system_hip.folder / "plugin.so", "-g", "-Wl,--build-id=0x0123456789abcdef"
    )
    trace = without_sources(system_hip, BUILT / "host", plugin)
    server = system_hip.folder / "server"
    (server / "buildid/0123456789abcdef").mkdir(parents=True)
    shutil.copy(plugin, server / "buildid/0123456789abcdef/debuginfo")
    execute(["strip", plugin])
    settings = {"DEBUGINFOD_URLS": server.as_uri(), "DEBUGINFOD_CACHE_PATH": server / "cache"}
    assert_has_no_lines(execute([CLI, "report", trace], settings).out, "Stripped")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_recorded_trace_keeps_its_lines_when_the_binary_is_rebuilt(system_hip, build_id):
    plugin = build_plugin(system_hip.folder / "plugin.so", "-g", f"-Wl,--build-id={build_id}")
    trace = record(system_hip, BUILT / "host", plugin)
    build_plugin(plugin, "-O0")
    text = plugin_report(trace)
    assert_has_the_plugins_lines(rows(text, "Held at the peak")[0])
    assert "Note" not in text


@pytest.mark.parametrize(
    "place",
    [
        ".build-id/01/23abcdef000000.debug",
        "0123abcdef000000/debuginfo",
        "usr/lib/x/plugin.so.1",
        "a/b/other",
    ],
)
@pytest.mark.parametrize("original", ["stripped", "gone"])
def test_binaries_finds_the_right_file_however_the_store_is_laid_out(system_hip, place, original):
    plugin = build_plugin(
        system_hip.folder / "plugin.so", "-g", "-Wl,--build-id=0x0123abcdef000000"
    )
    trace = without_sources(system_hip, BUILT / "host", plugin)
    store = system_hip.folder / "store"
    (store / place).parent.mkdir(parents=True)
    execute(["objcopy", "--only-keep-debug", plugin, store / place])
    execute(["strip", plugin])
    shutil.copy(plugin, store / "0-the-same-without-lines")
    copy_plugin(store / "plugin.so")  # another build
    (store / "circle").symlink_to(".")
    if original == "gone":
        plugin.unlink()
    text = plugin_report(trace, "--binaries", store)
    assert_has_the_plugins_lines(rows(text, "Held at the peak")[0])


def test_debug_information_in_zstd_is_read_or_named_as_the_cause(system_hip):
    plugin = copy_plugin(system_hip.folder / "plugin.so")
    execute(["objcopy", "--compress-debug-sections=zstd", plugin])
    text = plugin_report(record(system_hip, BUILT / "host", plugin))
    assert "Build with -g" not in text
    assert ("plugin.cpp" in text) != ("Note: Its debug information is compressed with zstd" in text)
