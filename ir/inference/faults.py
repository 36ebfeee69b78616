"""What a reader that goes on after an error tells the checker, so that no error is reported for another's sake."""

from collections import defaultdict
from dataclasses import dataclass, field

from relay.ir.errors import RelayError
from relay.ir.nodes import Expr
from relay.ir.source import Span, TextSpan


class Unreadable(Expr):
    """Stands for text that has an error. It agrees with every use."""

    __slots__ = ()

    def __init__(self, span: Span | None) -> None:
        self._initialize((), span)


@dataclass
class Faults:
    errors: list[RelayError] = field(default_factory=list)
    has_gaps: bool = False
    """Whether text was passed over. It may have decided any type that is left open."""
    broken: set[str] = field(default_factory=set)
    """The globals whose signatures could not be read."""
    named: dict[str, list[Expr]] = field(default_factory=lambda: defaultdict(list))
    """The nodes that each global names. They are checked even if the text that uses them is lost."""

    def in_order(self) -> list[RelayError]:
        """The errors as they stand in the text, with only the first that was found at each place."""
        places: dict[tuple[int, str], RelayError] = {}
        for error in self.errors:
            span = error.span
            places.setdefault((span.start, "") if isinstance(span, TextSpan) else (-1, str(error)), error)
        return [places[place] for place in sorted(places, key=lambda place: place[0])]
