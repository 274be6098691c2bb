"""A second of scripts/soak: too short to judge host memory, but every other check runs."""

from harness import BUILD, ROOT, execute

SOAK = [ROOT / "scripts/soak", "--no-build"]


def test_every_mode_survives_a_short_soak(cuda):
    lines = execute([*SOAK, 1], {"BUILD_DIR": BUILD}, timeout=180).out.splitlines()
    headings, _, *cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    native, *shimmed = (dict(zip(headings, row)) for row in cells)
    assert (native["Mode"], native["Ledger checks"]) == ("No shim", "0")
    assert len(shimmed) == 7
    for row in shimmed:
        assert row["Bytes left"] == "0"
        for count in ["Allocations", "Failures injected", "Forks", "Resets", "Ledger checks"]:
            assert int(row[count]) > 0, (row["Mode"], count)


def test_a_duration_with_a_unit_is_refused():
    assert "usage" in execute([*SOAK, "10m"], code=2).err
