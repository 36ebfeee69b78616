"""TVM's descriptions of what to build for. Most of it decides something only for the target `c`."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

from relay.ir.errors import RelayError, require

_LISTS = ("keys", "libs", "mattr")
_entered: ContextVar[tuple[Target, ...]] = ContextVar("targets", default=())


class TargetKind(NamedTuple):
    name: str

    def __str__(self) -> str:
        return self.name


class Target:
    """`Target("llvm -mcpu=skylake")`, or `Target({"kind": "llvm", "mcpu": "skylake"})`."""

    def __init__(self, target: Target | str | Mapping[str, Any], host: Target | str | None = None) -> None:
        options = (
            target.export()
            if isinstance(target, Target)
            else _parse_target(target)
            if isinstance(target, str)
            else target
        )
        require(isinstance(options, Mapping) and options.get("kind"), f"the target {target!r} has no kind")
        host = host or options.get("host")
        self.kind = TargetKind(options["kind"])
        self.host = Target(host) if host else None
        self.attrs: dict[str, Any] = {key: value for key, value in options.items() if key not in ("kind", "host")}
        self.attrs |= {key: self.attrs[key].split(",") for key in _LISTS if isinstance(self.attrs.get(key), str)}
        self.mcpu: str = self.attrs.get("mcpu", "")
        self.arch: str = self.attrs.get("arch", "")
        self.model: str = self.attrs.get("model", "unknown")
        self.mattr: list[str] = list(self.attrs.get("mattr", ()))
        self.libs: list[str] = list(self.attrs.get("libs", ()))
        self.device_name: str = self.attrs.get("device", "")
        usual = ("cuda", "gpu") if self.kind.name.startswith("cuda") else ("cpu",)
        self.keys: list[str] = list(self.attrs.get("keys") or filter(None, (self.device_name, *usual)))

    def export(self) -> dict[str, Any]:
        return {"kind": self.kind.name, **self.attrs, **({"host": self.host.export()} if self.host else {})}

    def with_host(self, host: Target | str | None = None) -> Target:
        return Target(self, host)

    @staticmethod
    def canon_target(target: Any) -> Target:
        """The one target that `target` stands for. It may be alone in a list, or in a table by device."""
        if isinstance(target, list | tuple) or (isinstance(target, Mapping) and "kind" not in target):
            each = [Target(one) for one in (target.values() if isinstance(target, Mapping) else target)]
            require(len({one.kind for one in each}) == 1, f"a program runs on one target, not on {each}")
            return each[0]
        return Target(target)

    @staticmethod
    def current(allow_none: bool = True) -> Target | None:
        """The target of the innermost `with`."""
        entered = _entered.get()
        require(entered or allow_none, "no target is current: use `with Target(...)`")
        return entered[-1] if entered else None

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __repr__(self) -> str:
        options = (f"-{key}={','.join(value) if key in _LISTS else value}" for key, value in self.attrs.items())
        return shlex.join([self.kind.name, *options])


def _parse_target(text: str) -> dict[str, Any]:
    try:
        if text.lstrip().startswith("{"):
            return json.loads(text)
        kind, *words = shlex.split(text) or [""]
    except ValueError as error:
        raise RelayError(f"cannot read the target {text!r}: {error}") from None
    options: dict[str, Any] = {"kind": kind}
    for word in words:
        key, _, value = word.lstrip("-").partition("=")
        options[key] = value if key in _LISTS else int(value) if value.isdecimal() else value or 1
    return options


class _Choice(dict[str, Any]):
    """A name, and options that can be read back."""

    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options or {})
        self.name = name

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return self.name


class Executor(_Choice):
    """`Executor("graph")`, for `relay.build`."""


class Runtime(_Choice):
    """`Runtime("cpp")`, for `relay.build`."""


class PoolInfoProperties:
    def __init__(self, size_hint_bytes: int = -1, *speeds: object, **named_speeds: object) -> None:
        self.size_hint_bytes = size_hint_bytes


class WorkspacePoolInfo(NamedTuple):
    pool_name: str
    targets: Sequence[Target]
    pool_info_properties: PoolInfoProperties | None = None


class WorkspaceMemoryPools(NamedTuple):
    """For `relay.build`, if the firmware is to pass the arena to the run function."""

    pools: Sequence[WorkspacePoolInfo]
