"""What differs between runs, or between the candidates of one manifest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np

from runsift.diagnosis import SCHEMA, strict_json, views_of
from runsift.errors import RunsiftError
from runsift.redact import redact_value
from runsift.render.text import setting, table_lines
from runsift.run import Paths, Run, path_list
from runsift.views import Views, environment
from runsift.views.loss import Curve

_NUMERICS = re.compile(
    r"torch|cuda|cudnn|nccl|^gpu$|^gpu_count|precision|dtype|b?fp?16|bfloat|tf32|fp8|autocast|^parameters$|attention$|flash"
    r"|determinis|seed|batch_size|accumulation|world_size|parallel_size|^lr$|learning_rate|^optimizer$|deepspeed$"
)
# Names of things that are new with every launch.
_NOISE = re.compile(r"(^|_)(master_(addr|port)|(local_|global_)?rank|run_(id|name)|wandb_group|timestamp|logging_dir)$")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_TRAINER_SETTINGS = ("train_batch_size", "max_steps", "num_train_epochs", "logging_steps")
# The console rounds a loss to four digits.
_SAME_LOSS, _SAME_TIME = 5e-4, 0.02


@dataclass(frozen=True)
class Difference:
    """Each section maps a name to its value in each run, or None where that run does not state it."""

    runs: Sequence[str]
    fingerprints: Sequence[str]
    numerics: Mapping[str, Sequence[Any]]
    environment: Mapping[str, Sequence[Any]]
    arguments: Mapping[str, Sequence[Any]]
    steps_ms: Mapping[str, Sequence[Any]]
    loss: Mapping[str, Any] | None

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **strict_json(self)}

    def __str__(self) -> str:
        sections = {
            "Changes numerics": self.numerics,
            "Environment": self.environment,
            "Arguments": self.arguments,
            "Step (ms)": self.steps_ms,
        }
        rows: list[Sequence[object]] = []
        for title, section in sections.items():
            rows += [[title, *[""] * len(self.runs)]] * bool(section)
            rows += [[f"  {setting(key, 0)[0]}", *_cells(key, values)] for key, values in section.items()]
        lines = (
            table_lines(["", *self.runs], rows, 40)
            if rows
            else ["No difference in the environment, arguments or step times that are stated."]
        )
        return "\n".join([*lines, self._loss_line()])

    def _loss_line(self) -> str:
        if self.loss is None:
            return "Loss: no step is logged by every run."
        if self.loss["first_difference"] is None:
            return f"Loss: the same at all {self.loss['common_steps']:,} common steps."
        first, last = (
            " vs ".join(f"{value:.5g}" for value in self.loss[name]) for name in ("at_first_difference", "at_last_step")
        )
        return (
            f"Loss: the curves part at step {self.loss['first_difference']} ({first}); at step "
            f"{self.loss['last_step']}: {last}."
        )


def _cells(key: str, values: Sequence[Any]) -> list[str | None]:
    """Long values start shortly before they differ, or the table would show only what they share."""
    texts = [None if value is None else setting(key, value)[1] for value in values]
    known = [text for text in texts if text is not None]
    alike = sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, zip(*known, strict=False)))
    shared = alike - 8 if len(known) > 1 and max(map(len, known)) > 40 else 0
    return [text and (f"...{text[shared:]}" if shared > 3 else text) for text in texts]


@dataclass(frozen=True)
class _Column:
    name: str
    environment: environment.Settings
    arguments: Mapping[str, str] = field(default_factory=dict)
    steps: Mapping[str, float] = field(default_factory=dict)
    loss: Curve | None = None


def diff(*runs: Run | Paths, threads: int | None = None, patterns: Sequence[str] = ()) -> Difference:
    """Compare runs, each a `Run` or paths. One manifest alone has its candidates compared."""
    with np.errstate(all="ignore"):
        columns = [
            column for index, run in enumerate(runs) for column in _columns(run, index, len(runs), threads, patterns)
        ]
    if len(columns) < 2:
        raise RunsiftError("diff needs two runs, or one manifest with two candidates")
    settings = environment.differences([column.environment for column in columns], missing_counts=True)
    raw = environment.differences([column.arguments for column in columns], missing_counts=True)
    arguments = {key: [value and redact_value(key, value) for value in values] for key, values in raw.items()}
    numerics = {key: values for key, values in (arguments | settings).items() if _NUMERICS.search(key)}
    steps = {name: [column.steps.get(name) for column in columns] for column in columns for name in column.steps}
    return Difference(
        runs=[column.name for column in columns],
        fingerprints=[environment.fingerprint(column.environment) for column in columns],
        numerics=dict(sorted(numerics.items(), key=lambda item: item[0] not in settings)),
        environment={key: values for key, values in settings.items() if key not in numerics},
        arguments={key: values for key, values in arguments.items() if key not in numerics},
        steps_ms={name: values for name, values in steps.items() if _times_differ(values)},
        loss=_compare([column.loss for column in columns if column.loss is not None]),
    )


def _times_differ(values: Sequence[float | None]) -> bool:
    known = [value for value in values if value is not None]
    return len(known) < len(values) or max(known) > (1 + _SAME_TIME) * min(known)


def _columns(run: Run | Paths, index: int, count: int, threads: int | None, patterns: Sequence[str]) -> list[_Column]:
    paths = None if isinstance(run, Run) else path_list(run)
    views = views_of(run if paths is None else paths, threads, patterns)
    if count == 1 and environment.manifests(views.logs):
        return [_Column(member.name, member.settings) for member in views.members]
    steps = {name: round(ms, 2) for name, ms in views.ledger.typical.items()}
    name = f"run {index + 1}" if paths is None else " ".join(paths)
    return [_Column(name, environment.merged(views.members), _arguments(views), steps, views.loss)]


def _arguments(views: Views) -> dict[str, str]:
    logs = views.logs
    found: dict[str, str] = {}
    for source in (source for source, name in enumerate(logs.formats) if name == "text"):
        found |= logs.facts_of(source)
    for source in logs.fact("args.0"):
        found |= _command_line([value for key, value in logs.facts_of(source).items() if key.startswith("args.")])
    if views.state is not None:
        found |= {key: value for key, value in logs.facts_of(views.state).items() if key in _TRAINER_SETTINGS}
    return {key: _ADDRESS.sub("", value) for key, value in found.items() if not _NOISE.search(key)}


def _command_line(words: Sequence[str]) -> dict[str, str]:
    """`--name value`, `--name=value` and `name=value` by name, and other words by their place."""
    found: dict[str, str] = {}
    flag = None
    for word in words:
        name, equals, value = word.partition("=")
        if word.startswith("--") or (equals and flag is None and re.fullmatch(r"[\w.+-]+", name)):
            name = name.lstrip("-").replace("-", "_")
            found[name], flag = value if equals else "true", None if equals else name
        elif flag is not None:
            found[flag], flag = word, None
        else:
            found[f"argument {sum(key.startswith('argument ') for key in found) + 1}"] = word
    return found


def _compare(curves: Sequence[Curve]) -> dict[str, Any] | None:
    common = curves[0].step if curves else np.empty(0)
    for curve in curves:
        common = np.intersect1d(common, curve.step, assume_unique=True)
    if not len(common):
        return None
    values = np.array([curve.value[np.searchsorted(curve.step, common)] for curve in curves])
    parted = np.flatnonzero(~np.isclose(values, values[0], rtol=_SAME_LOSS, atol=0, equal_nan=True).all(axis=0))
    return {
        "common_steps": len(common),
        "first_difference": int(common[parted[0]]) if len(parted) else None,
        "at_first_difference": values[:, parted[0]].tolist() if len(parted) else None,
        "last_step": int(common[-1]),
        "at_last_step": values[:, -1].tolist(),
    }
