"""What to say when an optional dependency is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from relay.ir.errors import RelayError


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Goes around the import of a module that uses the packages of `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise RelayError(f"{purpose} needs the package {error.name}: pip install 'relay-ir[{extra}]'") from None
