"""Reads the text of a file as a command does: it may be a compiler's log, and all its errors may be wanted."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE

from relay.grammar.parser import decode, parse
from relay.grammar.text.sections import is_saved_json
from relay.ir.errors import RelaySyntaxError
from relay.ir.inference.faults import Faults
from relay.ir.module import IRModule


def parse_log(
    text: str | bytes, name: str, nth: int | None = None, outer: IRModule | None = None, faults: Faults | None = None
) -> IRModule:
    """As `parse`, of the whole text or of one dump in it. A log that is given whole is refused as one.

    Given `faults`, it goes on after an error of syntax or scope, and leaves them all there.
    """
    if nth is not None and not is_saved_json(log := _as_log(text)):
        from relay.grammar.logs.dumps import extract_dump

        if isinstance(text, bytes) and text.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            decode(text, name)  # It says what is wrong, where a search would only find no dump.
        text = extract_dump(log, nth, name)
    try:
        return parse(text, name, outer)
    except RelaySyntaxError as error:
        from relay.grammar.logs.dumps import explain_log_error
        from relay.grammar.recovery.parser import parse_tolerantly

        if is_saved_json(log := _as_log(text)):
            raise
        if nth is None and (refusal := explain_log_error(log, name, error)):
            raise refusal from None
        if faults is None:
            raise
        module = parse_tolerantly(decode(text, name) if isinstance(text, bytes) else text, name, faults, outer)
        if not faults.errors or str(faults.errors[0].span) == str(error.span):
            faults.errors.insert(0, error)  # It may have advice on logs.
        return module


def _as_log(text: str | bytes) -> str:
    """The lines between dumps may be in any encoding."""
    return text.decode("utf-8-sig", errors="replace") if isinstance(text, bytes) else text
