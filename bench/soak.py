"""Kills and pauses a fleet's processes while it loads a changing source, and then checks every version of its tables.

Needs `psql` and `pip install deltalake pyarrow`. The addresses are as for fleet.py.
"""

import argparse
import hashlib
import itertools
import json
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from deltalake import DeltaTable
from fleet import Fleet, Process, fleet_of, options, wait_until
from pyarrow import fs

ROWS = 1200
# `stock` is replaced, so a version that mixes two reads shows. `journal` is appended to, so a double commit shows.
FLOWS = {
    "stock": ["--start-cursor", "0", "--end-cursor", str(ROWS)],
    "journal": [],
}
# A change touches rows in every slice, and records the digest of the state that it makes in the same transaction.
SCHEMA = f"""
    create table items (id int primary key, note text);
    create table states (id int primary key, digest text);
    create function slowly(note text) returns text stable language sql as 'select note from pg_sleep(0.003)';
    create view stock as select id, slowly(note) as note from items;
    create view journal as select id, slowly(digest) as note from states;
    create procedure change() language sql as $$
        delete from items where random() < 0.05;
        insert into items select id, md5(random()::text) from generate_series(0, {ROWS - 1}) id where random() < 0.2
            on conflict (id) do update set note = excluded.note;
        insert into states
            select (select count(*) from states), md5(string_agg(id || ':' || note, ',' order by id)) from items;
    $$;
    call change()
"""
# Longer than it takes for a worker, a coordinator's lease or a member of a group to be given up.
LONGEST_PAUSE = 25


class Soak:
    def __init__(self, fleet: Fleet, args: argparse.Namespace) -> None:
        self.fleet = fleet
        self.args = args
        self.random = random.Random(args.seed)
        self.roles = ["coordinator"] * 2 + ["worker"] * 4
        self.nodes: list[Process] = [fleet.start(role) for role in self.roles]
        self.faults: Counter[str] = Counter()
        self.results: list[dict[str, Any]] = []
        self.ending = threading.Event()

    def change_source(self) -> None:
        while not self.ending.wait(0.3):
            # The server may be restarting.
            with suppress(subprocess.CalledProcessError):
                self.fleet.sql("call change()")

    def load(self, flow: str) -> None:
        for number in itertools.count():
            command = self.fleet.command("submit", flow, "--wait", "--json", "--request-id", f"{flow}-{number}")
            # A sender that could not reach a server sends the same id again.
            while not (result := self.outcome_of([*command, *FLOWS[flow]])):
                time.sleep(1)
            self.results.append(result)
            if self.ending.wait(0.3):
                return

    def outcome_of(self, command: list[str]) -> dict[str, Any]:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.fleet.processes.append(process)
        result: dict[str, Any] = json.loads(process.communicate()[0] or "{}")
        return result

    def replace_the_dead(self) -> None:
        for index, role in enumerate(self.roles):
            if self.nodes[index].poll() is not None:
                self.nodes[index] = self.fleet.start(role)

    def strike(self) -> None:
        index, draw = self.random.randrange(len(self.nodes)), self.random.random()
        node = self.nodes[index]
        if draw < 0.05 and self.args.restart:
            subprocess.run(self.random.choice(self.args.restart), shell=True, check=True)
            self.faults["restarts"] += 1
        elif draw < 0.25:
            node.send_signal(signal.SIGSTOP)
            threading.Timer(self.random.uniform(0, LONGEST_PAUSE), node.send_signal, [signal.SIGCONT]).start()
            self.faults[f"{self.roles[index]} pauses"] += 1
        else:
            node.kill()
            node.wait()
            self.faults[f"{self.roles[index]} kills"] += 1
        self.replace_the_dead()

    def kills(self) -> int:
        return self.faults["coordinator kills"] + self.faults["worker kills"]

    def await_progress(self) -> None:
        """So that the next faults meet a fleet that is at work, and not one that still waits out the last."""
        goal = sum(result["flow"] == "stock" for result in self.results) + 1

        def has_moved_on() -> bool:
            self.replace_the_dead()
            return sum(result["flow"] == "stock" for result in self.results) >= goal

        wait_until("a request ends", has_moved_on)

    def run(self) -> None:
        threads = [in_background(self.change_source), *(in_background(self.load, flow) for flow in FLOWS)]
        deadline = time.monotonic() + self.args.minutes * 60
        try:
            while self.kills() < self.args.kills and time.monotonic() < deadline:
                self.await_progress()
                for _ in range(min(self.random.randint(1, 8), self.args.kills - self.kills())):
                    time.sleep(self.random.uniform(0, 1))
                    self.strike()
                print(f"{self.kills()} kills, {len(self.results)} requests", file=sys.stderr)
        finally:
            self.ending.set()
        wait_until("every request has ended", lambda: not any(thread.is_alive() for thread in threads))
        # A worker that wakes up may still write a file, so they all end before `cleanup`.
        for node in self.nodes:
            node.send_signal(signal.SIGCONT)
            node.terminate()
        for node in self.nodes:
            node.wait()


def in_background(work: Callable[..., None], *arguments: str) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def violations(fleet: Fleet, flow: str, results: list[dict[str, Any]]) -> Iterator[str]:
    args, folder = fleet.args, f"{fleet.args.bucket}/{fleet.name}/{flow}"
    keys = {"access_key_id": args.s3_key, "secret_access_key": args.s3_secret, "region": "us-east-1"}
    table = DeltaTable(f"s3://{folder}", storage_options={"endpoint": args.s3, "allow_http": "true", **keys})
    digests = fleet.sql("select digest from states order by id").split()
    states = {digest: number for number, digest in enumerate(digests)}

    commits = {commit["version"]: commit["reglaze"]["request_id"] for commit in table.history()}
    reported = {result["version"]: result["request_id"] for result in results if result["status"] == "committed"}
    if commits != reported:
        yield f"the commits and the reported ones differ in {sorted(commits.items() ^ reported.items())}"
    yield from (f"a request failed: {result}" for result in results if result["status"] == "failed")

    named: set[str] = set()
    latest = -1
    for version in range(table.version() + 1):
        table.load_as_version(version)
        named.update(uri.removeprefix("s3://") for uri in table.file_uris())
        rows = sorted((row["id"], row["note"]) for row in table.to_pyarrow_table(engine="datafusion").to_pylist())
        if flow == "stock":
            state = states.get(hashlib.md5(",".join(f"{key}:{note}" for key, note in rows).encode()).hexdigest())
        else:
            state = len(rows) - 1 if rows == list(enumerate(digests[: len(rows)])) else None
        if state is None:
            yield f"version {version} is no state that the source had"
        elif state < latest:
            yield f"version {version} is older than the one before it"
        latest = latest if state is None else state

    store = fs.S3FileSystem(access_key=args.s3_key, secret_key=args.s3_secret, endpoint_override=args.s3)
    stored = {entry.path for entry in store.get_file_info(fs.FileSelector(folder, recursive=True)) if entry.is_file}
    yield from (f"{path} is stray" for path in sorted(stored - named) if "/_delta_log/" not in path)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--kills", type=int, default=1000, help="stop after this many")
    parser.add_argument("--minutes", type=float, default=240, help="or after this long")
    parser.add_argument("--seed", type=int, default=0, help="of the faults; their timing is the machine's")
    parser.add_argument("--restart", action="append", help="a shell command that restarts a server; may be repeated")
    args = parser.parse_args()
    with fleet_of(args) as fleet:
        fleet.sql(SCHEMA)
        flows = {"stock": 'write_strategy = "delete_insert"\nslices = 8', "journal": 'write_strategy = "append"'}
        # A job may be killed any number of times here, and that is no reason for its request to fail.
        fleet.configure({flow: f"{rest}\nretries = 100" for flow, rest in flows.items()})
        soak = Soak(fleet, args)
        soak.run()
        subprocess.run(fleet.command("cleanup"), check=True)
        found = [
            f"{flow}: {violation}"
            for flow in FLOWS
            for violation in violations(fleet, flow, [result for result in soak.results if result["flow"] == flow])
        ]
    statuses = Counter(result["status"] for result in soak.results)
    print(json.dumps({"faults": soak.faults, "requests": statuses, "violations": found}, indent=2))
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
