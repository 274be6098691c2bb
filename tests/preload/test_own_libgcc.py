"""The shim brings no library into the process, and its own unwinder lives beside glibc's."""

import re

import pytest

from harness import PROGRAMS, SHIM, build_c, execute

FIRST_CALL = PROGRAMS / "hosts/first_call-cuda"


def test_a_library_finds_a_newer_libgcc_by_its_run_path(tmp_path):
    (tmp_path / "versions").write_text("GCC_99.0.0 { global: newest; };")
    flags = ["-Wl,-soname,libgcc_s.so.1", f"-Wl,--version-script={tmp_path}/versions"]
    libgcc = build_c(tmp_path / "own/libgcc_s.so.1", "int newest() { return 42; }", *flags)
    source = "int newest(); int answer() { return newest(); }"
    library = build_c(tmp_path / "libuser.so", source, libgcc, "-Wl,-rpath,$ORIGIN/own")
    source = "int answer(); int main() { return answer(); }"
    program = build_c(tmp_path / "app", source, library, "-Wl,--allow-shlib-undefined")
    assert execute([program], {"LD_PRELOAD": SHIM}, code=42).err == ""


def test_the_shim_needs_only_glibc():
    needed = re.findall(r"NEEDED.*\[(.*)\.so", execute(["readelf", "-d", SHIM]).out)
    assert "libc" in needed
    assert [name for name in needed if not re.match(r"ld-|lib(c|dl|pthread|rt)$", name)] == []


@pytest.mark.parametrize(
    "knobs", [{}, {"GROUP": "./group", "STACKS": "on", "TRACE": "t", "RETRY": "5ms"}], ids=str
)
def test_a_first_allocation_and_a_refusal_are_no_cancellation_points(cuda, knobs):
    run = cuda.shimmed([FIRST_CALL, "cancel-pending"], LIMIT="1GiB", **knobs)
    assert (run["finished"], run["cancelled"]) == (1, 1)
    assert run.said("refused 1 MiB")


def test_a_thread_can_be_cancelled_in_a_call_that_the_shim_has_passed_on(cuda):
    source = """#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <pthread.h>
        int cuMemGetInfo_v2(void* free, void* total) {
          pthread_testcancel();
          return ((int (*)(void*, void*))dlsym(RTLD_NEXT, "cuMemGetInfo_v2"))(free, total);
        }"""
    env = {"LD_PRELOAD": f"{SHIM}:{build_c(cuda.folder / 'below.so', source, '-ldl')}"}
    assert cuda.shimmed([FIRST_CALL, "cancel-below"], env, LIMIT="1GiB")["cancelled"] == 1
