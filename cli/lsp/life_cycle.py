"""What the protocol asks of a server before `initialize` and after `shutdown`, and for a message that is not valid."""

from json import JSONDecodeError
from typing import Any

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException, JsonRpcMethodNotFound
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol


class StrictProtocol(LanguageServerProtocol):
    """Every request gets an answer. pygls alone would leave the editor waiting for some."""

    is_initialized = False
    exit_status = 0

    @property
    def is_serving(self) -> bool:
        return self.is_initialized and not self._shutdown

    def structure_message(self, data: dict[str, Any]) -> Any:
        try:
            return super().structure_message(data)
        except JsonRpcException:
            if "method" in data and "id" in data:
                is_known = isinstance(data["method"], str) and self.get_message_type(data["method"])
                code = lsp.ErrorCodes.InvalidParams if is_known else lsp.ErrorCodes.MethodNotFound
                self.refuse(data["id"], code, f"{data['method']} cannot be served with these parameters")
            return None

    def handle_message(self, message: Any) -> None:
        method, request = getattr(message, "method", None), getattr(message, "id", None)
        if method == lsp.EXIT:
            self.exit_status = 0 if self._shutdown else 1
        elif method == lsp.INITIALIZE and not self.is_initialized:
            self.is_initialized = True
        elif message is None:
            return
        elif not hasattr(message, "jsonrpc"):
            return self.refuse(None, lsp.ErrorCodes.InvalidRequest, "this is no message of JSON-RPC 2.0")
        elif not self.is_serving or method == lsp.INITIALIZE:
            if method and request is not None:
                code = lsp.ErrorCodes.InvalidRequest if self.is_initialized else lsp.ErrorCodes.ServerNotInitialized
                self.refuse(request, code, "requests are served between one initialize and shutdown")
            return
        super().handle_message(message)

    def refuse(self, request: Any, code: lsp.ErrorCodes, reason: str) -> None:
        self._send_data({"jsonrpc": self.VERSION, "id": request, "error": {"code": code, "message": reason}})


class StrictServer(LanguageServer):
    protocol: StrictProtocol

    def report_server_error(self, error: Exception, source: Any) -> None:
        if isinstance(error, JSONDecodeError | UnicodeDecodeError):
            self.protocol.refuse(None, lsp.ErrorCodes.ParseError, "the message is not JSON")
        elif not isinstance(error, JsonRpcMethodNotFound):
            super().report_server_error(error, source)
