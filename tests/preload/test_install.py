"""The installed tree, the .deb and the wheel, made from the build under test."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from harness import BUILD, CLI, GIB, MIB, OUT_OF_MEMORY, ROOT, execute, steps
from offered import need

# One worker installs once.
pytestmark = pytest.mark.xdist_group("install")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """The prefix, after it was installed and then moved."""
    folder = tmp_path_factory.mktemp("install")
    execute(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", folder / "staged"])
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    (prefix,) = [option["value"] for option in options if option["name"] == "prefix"]
    return Path(f"{folder}/staged{prefix}").rename(folder / "moved here")


def check_job(platform, command):
    """The pool, the cap and the summary, from the library of that command's own tree."""
    job = platform.argv(steps(f"pairs {MIB} 100", f"alloc big {2 * GIB}"))
    run = platform.native([command, "run", "--limit", "1GiB", "--", *job])
    assert run["big"] == OUT_OF_MEMORY
    assert re.search(r"cache hits +99", run.err) and run.said("refused 2 GiB")
    (library,) = command.resolve().parents[1].rglob("libvramshim.so")
    assert f"library: {library}\n" in platform.native([command, "doctor"]).out


def test_the_moved_tree_runs_a_job(any_gpu, tree):
    link = any_gpu.folder / "vramshim"
    link.symlink_to(tree / "bin/vramshim")
    check_job(any_gpu, link)


def test_nothing_installed_searches_the_build_for_libraries(tree):
    for file in [tree / "bin/vramshim", *tree.rglob("*.so")]:
        assert not re.search("R(UN)?PATH", execute(["readelf", "--dynamic", file]).out)


def test_pkg_config_builds_a_client_of_the_moved_tree(tree, tmp_path):
    (description,) = tree.rglob("vramshim.pc")
    env = {"PKG_CONFIG_PATH": description.parent, "LD_LIBRARY_PATH": description.parents[1]}
    version = execute(["pkg-config", "--modversion", "vramshim"], env).out
    assert execute([CLI, "--version"]).out == f"vramshim {version}"
    flags = shlex.split(execute(["pkg-config", "--cflags", "--libs", "vramshim"], env).out)
    assert all(str(tree) in flag for flag in flags if flag != "-lvramshim")
    (tmp_path / "client.c").write_text(
        "#include <vramshim.h>\n"
        "int main(void) { return vramshim_find(0, 0) != VRAMSHIM_INVALID_VALUE; }\n"
    )
    execute(["cc", "-std=c99", "-Wall", "-Werror", "client.c", *flags], cwd=tmp_path)
    execute([tmp_path / "a.out"], env)


def anchors_of(page):
    """As GitHub makes them from headings."""
    titles = re.findall(r"^#+ (.*)", prose_of(page, keep_code=True), re.MULTILINE)
    plain = (re.sub(r"\]\(.*?\)", "", title).lower() for title in titles)
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in plain}


def prose_of(page, keep_code=False):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    return text if keep_code else re.sub(r"`[^`\n]*`", "", text)


def broken_links(prefix):
    broken, count = [], 0
    for page in (prefix / "share/doc/vramshim").rglob("*.md"):
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            count += 1
            if not target.is_file() or anchor and anchor not in anchors_of(target):
                broken.append(f"{page.name}: {link}")
    assert count > 100
    return broken


def test_every_link_leads_somewhere_in_the_installed_manual(tree):
    assert broken_links(tree) == []


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            "source /usr/share/bash-completion/bash_completion; __load_completion vramshim;"
            " complete -p vramshim",
        ),
        (
            "zsh",
            'fpath+=("$XDG_DATA_DIRS/zsh/site-functions"); autoload compinit; compinit -u -D;'
            " echo $_comps[vramshim]",
        ),
        ("fish", "complete -C 'vramshim doct' >/dev/null; complete -c vramshim"),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_each_shell_finds_its_installed_completion(tree, tmp_path, shell, script):
    need(shell)
    env = {"XDG_DATA_DIRS": tree / "share", "HOME": tmp_path, "PATH": f"{tree}/bin:/usr/bin:/bin"}
    assert "_vramshim" in execute([shell, "-c", script], env).out


def test_every_header_library_compiled_in_has_its_notice(tree):
    sources = [
        f for top in ("base", "tracker", "pool", "shim", "cli") for f in (ROOT / top).rglob("*")
    ]
    text = "".join(f.read_text() for f in sources if f.suffix in (".h", ".cpp"))
    folders = set(re.findall(r"#include <(\w+)/", text))
    folders -= {"sys", "linux", "asm", "arpa", "netinet", "hip", "hsa", "elfutils"}  # interfaces
    notices = (tree / "share/doc/vramshim/NOTICES").read_text().lower()
    assert len(folders) >= 5
    assert [f for f in folders if {"tsl": "robin-map"}.get(f, f).lower() not in notices] == []


def test_the_deb_names_its_needs_and_runs_a_job_when_unpacked(any_gpu):
    need("dpkg-shlibdeps")
    made = execute(
        [ROOT / "scripts/package", "--from", BUILD, "--out", "o u t"], cwd=any_gpu.folder
    )
    package = Path(made.out.strip())
    assert package.parent == any_gpu.folder / "o u t"
    control = execute(["dpkg-deb", "--field", package]).out
    assert "@" not in control and "Recommends: libunwind8\n" in control
    depends = re.search("^Depends: (.*)", control, re.MULTILINE).group(1)
    assert all(name in depends for name in ("libc6 (>=", "libelf1", "libgcc-s1"))
    assert not re.search("cuda|hip|nvidia", depends)
    assert all(" root/root " in line for line in execute(["dpkg-deb", "-c", package]).observed)

    execute(["dpkg-deb", "--extract", package, any_gpu.folder / "root"])
    usr = any_gpu.folder / "root/usr"
    check_job(any_gpu, usr / "bin/vramshim")
    assert (usr / "share/man/man1/vramshim.1.gz").is_file()
    copyright = (usr / "share/doc/vramshim/copyright").read_text()
    assert "the vramshim authors" in copyright and "University of Cincinnati" in copyright
    assert (usr / "share/zsh/vendor-completions/_vramshim").is_file()
    assert broken_links(usr) == []


def test_pip_installs_the_wheel_and_removes_all_of_it(any_gpu):
    made = execute(
        [ROOT / "scripts/package", "--from", BUILD, "--out", ".", "wheel"], cwd=any_gpu.folder
    )
    assert re.search(r"/vramshim-[\d.]+-py3-none-linux_\w+\.whl$", made.out)
    environment = any_gpu.folder / "my environment"
    python = environment / "bin/python"
    execute([sys.executable, "-m", "venv", "--without-pip", environment])
    pip = [sys.executable, "-m", "pip", "--python", python]
    execute([*pip, "install", "--no-index", made.out.strip()])

    check_job(any_gpu, environment / "bin/vramshim")
    script = "import vramshim; print(vramshim.is_active())"
    run = execute([environment / "bin/vramshim", "run", python, "-c", script], cwd=any_gpu.folder)
    assert run.out == "True\n"
    assert len(list(environment.glob("lib/*/site-packages/vramshim/py.typed"))) == 1
    assert broken_links(environment) == []

    execute([*pip, "uninstall", "--yes", "vramshim"])
    assert [file for file in environment.rglob("*") if "vramshim" in file.name] == []


def test_a_build_by_pip_puts_the_same_files_in_the_environment(tree, tmp_path):
    """Only configures. meson-python knows three of Meson's folders, and moves each as shown."""
    execute(["meson", "setup", "-Dwheel=true", tmp_path, ROOT])
    plan = json.loads((tmp_path / "meson-info/intro-install_plan.json").read_text())
    moves = {"{bindir}": "bin/", "{datadir}": "", "{py_purelib}": "site-packages/"}
    places = [file["destination"].split("/", 1) for kind in plan.values() for file in kind.values()]
    (library,) = tree.rglob("libvramshim.so")
    usual = {
        re.sub("/docs/.*", "/docs", str(file.relative_to(tree))).replace(
            str(library.parent.relative_to(tree)) + "/", "lib/"
        )
        for file in tree.rglob("*")
        if file.is_file()
    }
    module = {"site-packages/vramshim/__init__.py", "site-packages/vramshim/py.typed"}
    assert {moves[folder] + path for folder, path in places} == usual | module


@pytest.mark.parametrize(
    ("lack", "compiler"),
    [({"CXXFLAGS": "-nostdinc"}, set()), ({"CXX": "no-such-compiler"}, {"g++"})],
    ids=["libraries", "compiler too"],
)
def test_a_build_names_every_package_that_the_system_lacks(tmp_path, lack, compiler):
    bare = {"PKG_CONFIG_LIBDIR": tmp_path, "CMAKE": "false", **lack}
    run = execute(["meson", "setup", tmp_path / "build", ROOT], bare, code=1)
    named = set(re.search("sudo apt install (.*)", run.out).group(1).split())
    level = re.search(r"level_build\(\) \{(.*?)\}", (ROOT / "scripts/setup").read_text(), re.DOTALL)
    # Meson finds zlib without pkg-config.
    assert named | {"zlib1g-dev"} == set(re.findall(r"\S+-dev", level.group(1))) | compiler


@pytest.mark.parametrize(
    ("words", "said"),
    [(["rpm"], "usage:"), (["--out"], "usage:"), (["--from", "."], "holds no finished build")],
)
def test_the_package_script_refuses_bad_usage(tmp_path, words, said):
    run = execute([ROOT / "scripts/package", *words], cwd=tmp_path, code=None)
    assert run.code != 0 and said in run.err
