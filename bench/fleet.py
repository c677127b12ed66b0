"""Measures a fleet on real servers: how soon it commits, how soon it recovers, and how it scales. Needs `psql`.

The addresses default to those that `scripts/test-servers env` prints. Use servers that are there for testing: this
leaves topics and objects behind.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Process = subprocess.Popen[bytes]

ROWS = 3200
SLICES = 32
PATIENCE = 300


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=Path, help="a release build of reglaze")
    for name, meaning in [("kafka", "the brokers"), ("postgres", "a URL"), ("s3", "an endpoint")]:
        default = os.environ.get(f"REGLAZE_TEST_{name.upper()}")
        parser.add_argument(f"--{name}", default=default, required=default is None, help=meaning)
    parser.add_argument("--bucket", default="lake")
    parser.add_argument("--s3-key", default="testkey")
    parser.add_argument("--s3-secret", default="testsecret")
    return parser


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting until {what}")
        time.sleep(0.05)


class Fleet:
    """A schema, topics and a prefix of the bucket under one new name, and the processes that work on them."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args = args
        self.folder = folder
        self.name = f"bench_{uuid.uuid4().hex[:12]}"
        self.processes: list[Process] = []

    def sql(self, statements: str) -> str:
        command = ["psql", self.args.postgres, "-XqAt", "-c", f"set search_path = {self.name}", "-c", statements]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def configure(self, flows: dict[str, str], more: str = "") -> None:
        """Each flow loads the table or view of its name. The ledger and the tables are in the bucket."""
        args, text = self.args, json.dumps
        store = f"{{ endpoint = {text(args.s3)}, access_key_id = {text(args.s3_key)}, "
        store += f"secret_access_key = {text(args.s3_secret)} }}"
        settings = f"""
            state_url = "s3://{args.bucket}/{self.name}/ledger"
            state_options = {store}
            connections.app = {{ kind = "postgres", url = {text(args.postgres)}, max_connections = 16 }}
            connections.lake = {{ kind = "delta", url = "s3://{args.bucket}/{self.name}", options = {store} }}
            [kafka]
            brokers = {text(args.kafka)}
            topic_prefix = "{self.name}"
            {more}
        """
        for flow, rest in flows.items():
            settings += f"""
                [flows.{flow}]
                source = {{ connection = "app", table = "{self.name}.{flow}" }}
                destination = {{ connection = "lake", table = "{flow}" }}
                cursor_column = "id"
                {rest}
            """
        (self.folder / "reglaze.toml").write_text(settings)

    def command(self, *arguments: str) -> list[str]:
        return [str(self.args.binary.resolve()), *arguments, "--config", str(self.folder / "reglaze.toml")]

    def log(self, process: Process) -> str:
        return (self.folder / f"{self.processes.index(process)}.log").read_text()

    def start(self, role: str) -> Process:
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            self.processes.append(subprocess.Popen(self.command(role), stderr=log))
        return self.processes[-1]

    def bring_up(self, role: str, count: int) -> list[Process]:
        started = [self.start(role) for _ in range(count)]
        wait_until(f"each {role} is ready", lambda: all("is ready" in self.log(process) for process in started))
        # Nothing shows when Kafka has dealt out the partitions.
        time.sleep(2)
        return started

    def submit(self, flow: str, rows: int) -> Process:
        command = self.command("submit", flow, "--wait", "--json", "--start-cursor", "0", "--end-cursor", str(rows))
        self.processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        return self.processes[-1]


@contextmanager
def fleet_of(args: argparse.Namespace) -> Iterator[Fleet]:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    with tempfile.TemporaryDirectory() as folder:
        fleet = Fleet(args, Path(folder))
        fleet.sql(f"create schema {fleet.name}")
        try:
            yield fleet
        finally:
            for process in fleet.processes:
                process.kill()
                process.wait()
            fleet.sql(f"drop schema {fleet.name} cascade")


@contextmanager
def orders(args: argparse.Namespace) -> Iterator[Fleet]:
    """`slow` is `quick` with a sleep of 0.15 s before every tenth row, which costs no CPU."""
    with fleet_of(args) as fleet:
        fleet.sql(f"""
            create table quick as select id, md5(id::text) as note from generate_series(0, {ROWS - 1}) id;
            analyze quick;
            create function slowly(id int, note text) returns text stable language sql
                as 'select note from pg_sleep((id % 10 = 0)::int * 0.15)';
            create view slow as select id, slowly(id, note) as note from quick;
            create view few as table slow
        """)
        strategy = 'write_strategy = "delete_insert"'
        fleet.configure({"quick": strategy, "slow": f"{strategy}\nslices = {SLICES}", "few": f"{strategy}\nslices = 3"})
        fleet.bring_up("coordinator", 1)
        yield fleet


def expect_commit(submitted: Process, rows: int) -> None:
    result: dict[str, Any] = json.loads(submitted.communicate(timeout=PATIENCE)[0])
    if (result["status"], result["rows_written"]) != ("committed", rows):
        sys.exit(f"the run did not commit {rows} rows: {result}")


def seconds_to_load(fleet: Fleet, flow: str, rows: int) -> float:
    """From the start of `submit --wait` to its exit. Every row is changed first, so that the run must commit."""
    fleet.sql("update quick set note = md5(note)")
    began = time.monotonic()
    expect_commit(fleet.submit(flow, rows), rows)
    return time.monotonic() - began


def latency(args: argparse.Namespace) -> None:
    with orders(args) as fleet:
        fleet.bring_up("worker", 2)
        seconds_to_load(fleet, "quick", ROWS)
        times = []
        for _ in range(20):
            time.sleep(0.5)
            times.append(seconds_to_load(fleet, "quick", 1000))
    print(f"request to commit: median {statistics.median(times):.2f} s, longest {max(times):.2f} s, of {len(times)}")


def seconds_to_recover(args: argparse.Namespace) -> float:
    """From the kill to the commit. With no kill, the whole run takes under two seconds."""
    with orders(args) as fleet:
        victim, *_ = fleet.bring_up("worker", 3)
        submitted = fleet.submit("few", 300)
        asleep = f"select count(*) from pg_stat_activity where wait_event = 'PgSleep' and query like '%{fleet.name}%'"
        wait_until("each worker is in a job", lambda: fleet.sql(asleep) == "3")
        victim.kill()
        killed = time.monotonic()
        expect_commit(submitted, 300)
        return time.monotonic() - killed


def recovery(args: argparse.Namespace) -> None:
    times = [seconds_to_recover(args) for _ in range(3)]
    print("kill to commit:", ", ".join(f"{seconds:.1f} s" for seconds in times))


def scaling(args: argparse.Namespace) -> None:
    with orders(args) as fleet:
        times: dict[int, float] = {}
        for workers in (1, 2, 4, 8):
            fleet.bring_up("worker", workers - max(times, default=0))
            times[workers] = seconds_to_load(fleet, "slow", ROWS)
            print(f"workers: {workers}, {times[workers]:.2f} s, speed-up {times[1] / times[workers]:.2f}", flush=True)


def main() -> None:
    measurements = {"latency": latency, "recovery": recovery, "scaling": scaling}
    parser = options(__doc__)
    parser.add_argument("--only", choices=measurements)
    args = parser.parse_args()
    for name, measure in measurements.items():
        if args.only in (None, name):
            measure(args)


if __name__ == "__main__":
    main()
