"""Whatever fails, LATEST names a complete run."""

import json
import os
import signal
import subprocess
import time

import pytest

from support import COMMAND, csv_of, random_table, table

pytestmark = pytest.mark.drill
TABLE = csv_of(random_table(0, users=3000, items=100))
# What a run writes, in order. The last ones are its publication.
MILESTONES = [
    *(f"runs/{{}}/{name}" for name in ["recommendations", "recommendations/_SUCCESS"]),
    *(f"runs/{{}}/{name}" for name in ["similar_items", "similar_items/_SUCCESS", "model/items"]),
    *(f"runs/{{}}/{name}" for name in ["model/neighbours", "model/model.json", "metrics"]),
    *["runs/{}/_outcome.json.*", "runs/{}/outcome.json", "runs/{}/_manifest.json.*"],
    *["runs/{}/manifest.json", "history/_{}.json.*", "history/{}.json", "_LATEST.*"],
]


@pytest.fixture
def start(write):
    path = write("in.csv", TABLE)

    def start(out, run_id):
        line = [*COMMAND, "recommend", "--input", path, "--output", out, "--run-id", run_id]
        return subprocess.Popen(line, start_new_session=True)

    return start


def published(out):
    """The id of the published run, once its tables have been read whole."""
    folder = out / "runs" / (out / "LATEST").read_text()
    rows = json.loads((folder / "manifest.json").read_text())["output"]["rows"]
    assert len(table(folder, "recommendations")) == rows > 0
    assert table(folder, "similar_items")
    assert (folder / "model/model.json").exists()
    return folder.name


def test_a_driver_killed_at_twenty_points(start, tmp_path):
    out, began = tmp_path / "out", time.monotonic()
    assert start(out, "first").wait() == 0
    seconds, killed = time.monotonic() - began, []
    for number, point in enumerate([0.1, 0.25, 0.4, 0.55, 0.7, *MILESTONES]):
        run_id, before = f"run{number}", published(out)
        driver = start(out, run_id)
        if isinstance(point, float):
            time.sleep(point * min(seconds, 8))
        else:
            while driver.poll() is None and not any(out.glob(point.format(run_id))):
                time.sleep(0.0002)
        if driver.poll() is None:
            os.killpg(driver.pid, signal.SIGKILL)
        killed.append(driver.wait() == -signal.SIGKILL)
        assert published(out) in (before, run_id)
    assert sum(killed) >= 17  # a draft file can come and go between two looks
    for run_id in ("run19", "run8", "next"):  # retries of a complete and an incomplete run
        assert start(out, run_id).wait() == 0
        assert published(out) == run_id


def test_a_full_volume(start, tmp_path):
    out = tmp_path / "volume"
    out.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", out]).returncode:
        pytest.skip("mounting a tmpfs needs root")
    try:
        assert start(out, "first").wait() == 0
        for room in (0, 100_000, 280_000):
            volume = os.statvfs(out)
            (out / "ballast").write_bytes(bytes(volume.f_bavail * volume.f_frsize - room))
            assert start(out, f"full{room}").wait() == 1
            assert published(out) == "first"
            (out / "ballast").unlink()
        assert start(out, "next").wait() == 0
        assert published(out) == "next"
    finally:
        subprocess.run(["umount", "--lazy", out], check=True)


def test_of_two_runs_at_once_the_later_is_published_although_it_ends_first(start, tmp_path):
    out = tmp_path / "out"
    earlier = start(out, "earlier")
    while not (out / "runs/earlier").exists():
        assert earlier.poll() is None
        time.sleep(0.001)
    earlier.send_signal(signal.SIGSTOP)
    assert start(out, "later").wait() == 0
    earlier.send_signal(signal.SIGCONT)
    assert earlier.wait() == 0
    assert published(out) == "later"
    racers = [start(out, run_id) for run_id in ("one", "other")]
    assert [racer.wait() for racer in racers] == [0, 0]
    orders = {
        path.parent.name: json.loads(path.read_text())["order"]
        for path in out.glob("runs/*/manifest.json")
    }
    assert published(out) == max(orders, key=orders.get)
