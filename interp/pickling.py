"""Pickling of closures. Compiled steps cannot be pickled, so code is saved as its place in the module."""

import io
import pickle

from relay.interp.code import Code
from relay.interp.machine import Machine
from relay.interp.values import Closure


def dump_closure(closure: Closure, machine: Machine) -> bytes:
    names = [var.name_hint for var in machine.module]
    places = {code: (name, number) for name in names for number, code in enumerate(machine.list_codes(name))}

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: object) -> tuple[str, int] | None:
            if isinstance(obj, Code) and obj not in places:
                raise pickle.PicklingError("this closure holds a function of another executor")
            return places[obj] if isinstance(obj, Code) else None

    Pickler(file := io.BytesIO()).dump(closure)
    return file.getvalue()


def load_closure(data: bytes, machine: Machine) -> Closure:
    """`machine` runs the same module on the same target as the one that `data` came from."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: tuple[str, int]) -> Code:
            name, number = place
            if number:
                machine.compile(machine.global_function(name).code)
            return machine.list_codes(name)[number]

    return Unpickler(io.BytesIO(data)).load()
