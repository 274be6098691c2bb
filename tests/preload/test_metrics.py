"""The series of devices and users, and the alert rules."""

import json
import re
import subprocess

import pytest

from harness import DEPS, GIB, MIB, OUT_OF_MEMORY, ROOT, execute
from machines import ALICE, BOB, FIRST_GPU, needs_root, samples

PROMTOOL = DEPS / "promtool/promtool"
ALERTS = ROOT / "packaging/alerts.yml"
ON_FIRST = f'api="cuda",device="{FIRST_GPU}"'

needs_promtool = pytest.mark.skipif(not PROMTOOL.exists(), reason="no .deps/promtool")


def of_user(values, user, *names):
    return [values[f'user_{name}{{user="{user}",{ON_FIRST}}}'] for name in names]


def of_device(values, *names):
    return [values[f"device_{name}{{{ON_FIRST}}}"] for name in names]


def counters(values):
    return {series: value for series, value in values.items() if "_total{" in series}


def work(member):
    """200 MiB in use and 100 MiB cached, from 3 allocations of which 2 miss; and a refusal."""
    member.do("alloc", 200 * MIB).cache(100 * MIB).cache(100 * MIB)
    assert member.ask("alloc", 2 * GIB) == OUT_OF_MEMORY
    return member


GAUGES = ["in_use_bytes", "cached_bytes", "processes"]
COUNTERS = ["allocations_total", "cache_misses_total", "refusals_total"]


@needs_root
def test_series_stay_between_jobs_and_counters_go_on(machine):
    jobs = [work(machine.start(user=user, LIMIT="1GiB")) for user in (ALICE, ALICE, BOB)]
    during = samples(machine.vramshim("metrics").out)
    assert of_user(during, ALICE, *GAUGES, *COUNTERS) == [400 * MIB, 200 * MIB, 2, 6, 4, 2]
    assert of_device(during, *GAUGES, *COUNTERS) == [600 * MIB, 300 * MIB, 3, 9, 6, 3]

    jobs[0].kill(), jobs[1].leave(), jobs[2].leave()
    between = samples(machine.vramshim("metrics").out)
    assert (between.keys(), counters(between)) == (during.keys(), counters(during))
    assert of_user(between, ALICE, *GAUGES) == of_device(between, *GAUGES) == [0, 0, 0]

    work(machine.start(user=ALICE, LIMIT="1GiB"))
    assert of_user(samples(machine.vramshim("metrics").out), ALICE, *COUNTERS) == [9, 6, 3]
    own = samples(machine.vramshim("metrics", user=BOB).out)
    assert not [series for series in own if str(ALICE) in series]


@needs_root
def test_a_user_has_the_policys_cap_between_jobs_too(machine):
    work(machine.start(user=ALICE, LIMIT="1GiB")).leave()
    work(machine.start(user=BOB, LIMIT="1GiB")).leave()
    values = samples(machine.vramshim("metrics", env=machine.policy(ALICE, "25%")).out)
    assert of_user(values, ALICE, "limit_bytes") == [GIB]
    assert len([series for series in values if "limit_bytes" in series]) == 1


@needs_root
def test_a_file_keeps_its_counters_when_a_logout_or_a_reboot_takes_the_board(machine):
    output = machine.cuda.folder / "vramshim.prom"

    def written():
        machine.vramshim("metrics", "-o", output)
        return of_user(samples(output.read_text()), ALICE, *COUNTERS)

    for jobs in (1, 2, 3):
        work(machine.start(user=ALICE, LIMIT="1GiB")).leave()
        assert written() == written() == [3 * jobs, 2 * jobs, jobs]
        machine.run("ipcrm", "--all=shm")
        assert written() == written() == [3 * jobs, 2 * jobs, jobs]

    output.write_text(output.read_text() + '# kept {"user": 5\n# kept []\n# kept {"board": "x"}\n')
    assert written() == [9, 6, 3]


@needs_root
def test_no_counter_falls_while_jobs_come_and_go(machine):
    job = " ".join(map(str, machine.cuda.argv(["steps", f"'pairs {MIB} 200'"])))
    script = f"""
        for lane in 1 2 3; do
          for turn in $(seq 15); do LD_PRELOAD=$SHIM {job}; done >/dev/null &
        done
        look() {{ {machine.cli} metrics | grep '^vramshim_user_allocations'; }}
        while [ -n "$(jobs -r)" ]; do look; done
        look"""
    env = {"SHIM": machine.cuda.environment(True)["LD_PRELOAD"], "VRAMSHIM_STATS": "off"}
    seen = [
        int(line.split()[-1])
        for line in machine.run("bash", "-c", script, env=env).out.splitlines()
    ]
    assert (seen, seen[-1]) == (sorted(seen), 3 * 15 * 200)


@needs_root
@needs_promtool
def test_promtool_accepts_them_and_the_rules_use_only_what_there_is(machine):
    work(machine.start(GROUP="g", LIMIT="1GiB")).do("pin", MIB)
    output = machine.cuda.folder / "vramshim.prom"
    machine.vramshim("metrics", "-o", output, env=machine.policy("root", "2GiB"))
    subprocess.run([PROMTOOL, "check", "metrics"], input=output.read_bytes(), check=True)
    there_are = {series.split("{")[0] for series in samples(output.read_text())}
    assert set(re.findall(r"vramshim_(\w+)", ALERTS.read_text())) <= there_are


@needs_root
def test_the_manual_names_every_field_metric_and_alert(machine):
    work(machine.start(GROUP="g", LIMIT="1GiB"))
    fields = re.findall(r'"(\w+)":', machine.vramshim("top", "--json").out)
    metrics = re.findall(r"TYPE vramshim_[a-z]+_(\w+)", machine.vramshim("metrics").out)
    alerts = re.findall(r"alert: (\w+)", ALERTS.read_text())
    manual = set(re.findall(r"`(\w+)`", (ROOT / "docs/monitoring.md").read_text()))
    assert {"pid", "up", "VramshimSpilling"} < {*fields, *metrics, *alerts} <= manual


USER, DEVICE = '{user="ann",device="d"}', '{device="d"}'
TOTAL = {f"vramshim_device_total_bytes{DEVICE}": "100x60"}
# For each alert: series over an hour with which it fires at the end, and the change that calms it.
ALERT_CASES = [
    ("AllocationsRefused", {}, f"vramshim_user_refusals_total{USER}", "3x55 4x4", "3x60"),
    ("AllocationsRefused", {}, f"vramshim_user_refusals_total{USER}", "_x55 1x5", "_x55 0x5"),
    (
        "AllocationsRefused",
        {},
        f"vramshim_user_refusals_total{USER}",
        "3x30 _x20 3x5 4x3",
        "3x30 _x24 3x5",
    ),
    ("Spilling", {}, f"vramshim_user_spilled_bytes{USER}", "9x60", "0x55 9x4"),
    (
        "GroupNearItsCap",
        {f"vramshim_group_limit_bytes{USER}": "100x60"},
        f"vramshim_group_in_use_bytes{USER}",
        "96x60",
        "94x60",
    ),
    (
        "UserNearTheirCap",
        {f"vramshim_user_limit_bytes{USER}": "100x60"},
        f"vramshim_user_in_use_bytes{USER}",
        "96x60",
        "94x60",
    ),
    ("DeviceNearlyFull", TOTAL, f"vramshim_device_in_use_bytes{DEVICE}", "96x60", "94x60"),
    (
        "DeviceNearlyFull",
        TOTAL | {f"vramshim_device_in_use_bytes{DEVICE}": "80x60"},
        f"vramshim_device_not_ours_bytes{DEVICE}",
        "16x60",
        "14x60",
    ),
    ("MemoryOutsideTheShim", TOTAL, f"vramshim_device_not_ours_bytes{DEVICE}", "26x60", "24x60"),
    (
        "IdleJobHoldsMemory",
        {f"vramshim_user_{name}_bytes{USER}": f"{600 * MIB}x60" for name in ("in_use", "cached")},
        f"vramshim_user_idle_seconds{USER}",
        "15000x60",
        "14000x60",
    ),
    ("GroupUnreadable", {}, 'vramshim_group_up{group="g"}', "0x60", "1x60"),
    ("MetricsStale", {}, 'node_textfile_mtime_seconds{file="/a/vramshim.prom"}', "0x60", "0+60x60"),
]


@needs_promtool
def test_each_alert_fires_when_it_should_and_not_otherwise(tmp_path):
    def case(series, firing):
        names = 'count by (alertname) (ALERTS{alertstate="firing"})'
        expected = [{"labels": f'{{alertname="Vramshim{name}"}}', "value": 1} for name in firing]
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": names, "eval_time": "60m", "exp_samples": expected}],
        }

    cases = []
    for name, others, series, alarming, calm in ALERT_CASES:
        cases += [case(others | {series: alarming}, [name]), case(others | {series: calm}, [])]
    rules = re.findall(r"alert: Vramshim(\w+)", ALERTS.read_text())
    assert set(rules) == {name for name, *_ in ALERT_CASES}
    tests = tmp_path / "tests.yml"
    tests.write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    execute([PROMTOOL, "check", "rules", "--lint-fatal", ALERTS])
    execute([PROMTOOL, "test", "rules", tests])
