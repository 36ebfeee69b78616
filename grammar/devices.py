"""Devices and targets, which have one form whether they come from text or from metadata."""

from collections.abc import Mapping
from typing import Any

from relay.ir.attrs import NO_ATTRS, Attrs, MetaObject
from relay.ir.errors import RelaySyntaxError


def make_virtual_device(fields: Mapping[str, Any]) -> MetaObject | None:
    """None for a device that constrains nothing."""
    device = Attrs(
        device_type_int=fields.get("device_type_int", fields.get("device_type", -1)),
        virtual_device_id=fields.get("virtual_device_id", -1),
        target=fields.get("target"),
        memory_scope=fields.get("memory_scope") or "",
    )
    if type(device.device_type_int) is not int or type(device.virtual_device_id) is not int:
        raise RelaySyntaxError("the type and the id of a device must be integers")
    return None if list(device.values()) == [-1, -1, None, ""] else MetaObject("VirtualDevice", device)


def make_target(fields: Mapping[str, Any]) -> MetaObject:
    kind = fields.get("kind")
    return MetaObject(
        "Target",
        Attrs(
            kind=MetaObject("TargetKind", Attrs(name=kind)) if isinstance(kind, str) else kind,
            tag=fields.get("tag") or "",
            keys=fields.get("keys") or (),
            attrs=fields.get("attrs") or NO_ATTRS,
            features=fields.get("features") or NO_ATTRS,
            host=fields.get("host"),
        ),
    )
