"""Who is who in one attempt: one map between hosts, pids, local ranks, Slurm tasks, files and global ranks."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from runsift.views.attempts import TORCHRUN_FOLDER
from runsift.views.barriers import Barriers
from runsift.views.events import Event
from runsift.views.logs import Logs

_RANK_IN_NAME = re.compile(r"(?<!local_)(?<!node_)(?<![a-z])rank[_.-]?(\d{1,6})(?:\.\w+|/std(?:out|err))*$")
_WORKER_REPORTS = frozenset({"stopped", "exit", "summary-exit"})
_LAUNCHER_KINDS = frozenset({"exit", "stopped", "summary-rank", "launcher-exit", "host-ranks", "clean-exit"})


class _Claims(dict[Hashable, int | None]):
    """What the logs say under each key, or None where they disagree."""

    def claim(self, key: Hashable, value: int) -> None:
        self[key] = value if self.get(key, value) == value else None

    def first(self, keys: Iterable[Hashable]) -> int | None:
        return next((value for key in keys if (value := self.get(key)) is not None), None)


class Identity:
    """`events` are the attempt's events, with a rank and a host wherever the logs prove one."""

    def __init__(self, logs: Logs, events: Sequence[Event], barriers: Barriers) -> None:
        self.events = list(_one_per_process(_with_summaries(events)))
        self.host_of: dict[int, str] = {}
        self.ranks_in: dict[int, set[int]] = defaultdict(set)
        self._first_ranks, self._ranks = _Claims(), _Claims()
        self.world_size = max([barriers.world_size, *(event.world_size or 0 for event in events)]) or None
        self.launched = len({event.pid for event in events if event.kind in _WORKER_REPORTS} - {None})
        """How many workers the launchers account for, which is the world if no node's log is missing."""
        last = barriers.last_rows
        for rank, source, host in zip(
            last.rank.tolist(), last.source.tolist(), logs.barriers.objects("host", last.rows), strict=True
        ):
            self._note(rank, source, host)
        self._adopt_communicators()
        self._adopt_tasks()
        # What one pass learns of a local rank, the next can tie to a pid.
        for _ in range(2):
            self._learn()
            for event in self.events:
                event.rank = self._rank_of(event) if event.rank is None else event.rank
        self._adopt_files(logs)
        self._adopt_group_ranks()
        self._learn()
        for event in self.events:
            event.host = event.host or (None if event.rank is None else self.host_of.get(event.rank))

    def hosts(self, ranks: Iterable[int]) -> list[str]:
        return sorted({self.host_of[rank] for rank in ranks if rank in self.host_of})

    def fill_hosts(self, ranks: Iterable[int]) -> bool:
        """Whether these are exactly the ranks of some hosts."""
        ranks = set(ranks)
        hosts = set(self.hosts(ranks))
        return bool(hosts) and ranks == {rank for rank, host in self.host_of.items() if host in hosts}

    def _note(self, rank: int, source: int | None, host: str | None) -> None:
        if source is not None:
            self.ranks_in[source].add(rank)
        if host and host != "localhost":
            self.host_of.setdefault(rank, host)

    def _learn(self) -> None:
        for event in self.events:
            if event.kind == "host-ranks" and (members := event.member_list()):
                self._first_ranks.claim(_host_key(event), members[0])
                self._first_ranks.claim(("file", event.source), members[0])
                for rank in members:
                    self._note(rank, None, event.host)
            if event.rank is None:
                continue
            self._note(event.rank, event.source, event.host)
            if (local_rank := _local_rank(event)) is not None:
                for key in _node_keys(event, every=True):
                    self._first_ranks.claim(key, event.rank - local_rank)
            if (pid := event.pid or event.writer_pid) is not None:
                for key in _node_keys(event, every=True):
                    self._ranks.claim((key, pid), event.rank)

    def _rank_of(self, event: Event) -> int | None:
        if event.local_rank is None and event.pid is None and event.writer_pid is None and "attempt_" not in event.path:
            return None
        local_rank, first = _local_rank(event), self._first_ranks.first(_node_keys(event))
        if local_rank is not None and first is not None:
            return first + local_rank
        return self._ranks.first((key, event.pid or event.writer_pid) for key in _node_keys(event))

    def _adopt_communicators(self) -> None:
        """NCCL's ranks are global in a communicator that spans the world, where no two processes share one."""
        members = [
            event for event in self.events if event.kind == "communicator" and event.world_size == self.world_size
        ]
        processes = {(event.host, event.writer_pid, event.group_rank) for event in members}
        if len(processes) == len({rank for _, _, rank in processes}):
            for event in members:
                event.rank = event.group_rank if event.rank is None else event.rank

    def _adopt_tasks(self) -> None:
        """A Slurm task is a rank unless it runs a launcher. A task with its own rank shows it, as do two on a host."""
        if any(event.kind in _LAUNCHER_KINDS and event.kind != "launcher-exit" for event in self.events):
            return
        tasks = [event for event in self.events if event.task is not None]
        pairs = {(event.task, event.rank) for event in tasks if event.rank is not None}
        per_host = Counter(host for host, _ in {(event.host, event.task) for event in tasks if event.host})
        is_shown = any(task for task, _ in pairs) or max(per_host.values(), default=0) > 1
        if is_shown and all(task == rank for task, rank in pairs) and all(event.local_rank is None for event in tasks):
            for event in tasks:
                event.rank = event.task

    def _adopt_files(self, logs: Logs) -> None:
        """Most ranks print nothing, so one rank in a file is not enough. Its name must agree, or a neighbour's file."""
        shared = {event.source for event in self.events if event.kind in _LAUNCHER_KINDS or event.kind == "task-exit"}
        sole = {source: min(ranks) for source, ranks in self.ranks_in.items() if len(ranks) == 1}
        taken = set(sole.values())
        owners = {source: rank for source, rank in sole.items() if {rank - 1, rank + 1} & taken}
        for source, path in enumerate(logs.paths):
            if (named := _RANK_IN_NAME.search(path)) and self.ranks_in.get(source, set()) <= {int(named[1])}:
                owners[source] = int(named[1])
        for source in owners.keys() - shared:
            self._note(owners[source], source, None)
        for event in self.events:
            if event.rank is None and event.source not in shared:
                event.rank = owners.get(event.source)

    def _adopt_group_ranks(self) -> None:
        """A group's ranks are global if it is the default group, or too large to be any other."""
        watchdogs = [
            event for event in self.events if event.kind.startswith("collective") and event.group_rank is not None
        ]
        if any(event.rank not in (None, event.group_rank) for event in watchdogs):
            watchdogs = [event for event in watchdogs if "default_pg" in (event.group or "")]
        size = max((event.group_rank or 0 for event in watchdogs), default=0) + 1
        spans_the_world = 2 * size > self.world_size if self.world_size else size == self.launched
        for event in watchdogs:
            if event.rank is None and ("default_pg" in (event.group or "") or spans_the_world):
                event.rank = event.group_rank


def _local_rank(event: Event) -> int | None:
    folder = TORCHRUN_FOLDER.fullmatch(event.path) if event.local_rank is None and "attempt_" in event.path else None
    return int(folder["local_rank"]) if folder else event.local_rank


def _host_key(event: Event) -> Hashable:
    return ("file", event.source) if event.host == "localhost" else ("host", event.host)


def _node_keys(event: Event, every: bool = False) -> Iterator[Hashable]:
    """The names of the node that an event came from. A file stands for a node only where nothing better does."""
    if event.task is not None:
        yield "task", event.task
    if event.host:
        yield _host_key(event)
    if every or (event.task is None and not event.host):
        folder = TORCHRUN_FOLDER.fullmatch(event.path) if "attempt_" in event.path else None
        yield "file", folder["node"] if folder else event.source


def _with_summaries(events: Sequence[Event]) -> Sequence[Event]:
    """Gives the lines of an entry in torchrun's summary, and the traceback quoted in it, that entry's host and rank."""
    hosts: dict[Hashable, str | None] = {}
    entries: dict[Hashable, Event] = {}
    for event in events:
        if event.kind == "summary-host":
            hosts[event.node] = event.host
        elif event.kind == "summary-rank":
            event.host, entries[event.node] = hosts.get(event.node), event
        elif entry := entries.get(event.node):
            is_unlabelled = event.indent and event.rank is None and event.local_rank is None
            if is_unlabelled and (event.kind == "summary-exit" or event.exception):
                event.rank, event.local_rank, event.host = entry.rank, entry.local_rank, entry.host
    return events


def _one_per_process(events: Sequence[Event]) -> Iterator[Event]:
    """srun reports several tasks in one line."""
    for event in events:
        if event.kind in ("task-exit", "host-oom") and (tasks := event.member_list()):
            host = None if "[" in (event.host or "") else event.host
            yield from (replace(event, task=task, host=host) for task in tasks)
        else:
            yield event
