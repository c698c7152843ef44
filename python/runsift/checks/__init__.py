"""The rules. Each is a module with its explanation as the docstring, its thresholds, and one function `check`."""

from importlib import import_module
from types import ModuleType

RULES = (
    "first-failure",
    "restart",
    "straggler",
    "slowdown",
    "bottleneck",
    "nan-loss",
    "loss-spike",
    "divergence",
    "not-learning",
    "overfitting",
    "skipped-steps",
    "misleading-summary",
    "environment-drift",
    "digest-mismatch",
    "unreadable-input",
)


def module_of(rule: str) -> ModuleType:
    if rule not in RULES:
        raise ValueError(f"there is no rule {rule!r}; the rules are {', '.join(RULES)}")
    return import_module(f"runsift.checks.{rule.replace('-', '_')}")


def explain(rule: str | None = None) -> str:
    """What a rule looks for, when it misleads and what to do. Without a rule, one line on each."""
    if rule is None:
        return "\n".join(f"{name:20}{explain(name).partition(chr(10))[0]}" for name in RULES)
    return (module_of(rule).__doc__ or "").strip()
