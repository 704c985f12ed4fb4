"""The review page's server. It answers only this machine, and only a page that knows its secret address."""

import json
import secrets
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from fewlabel.common.errors import InputError
from fewlabel.data.items import Unreadable
from fewlabel.labeling.review.session import Session

ASSETS = {
    "": (__package__, "review.html", "text/html"),
    "review.js": (__package__, "review.js", "text/javascript"),
    "review.css": (__package__, "review.css", "text/css"),
    "style.css": ("fewlabel.runs.report", "style.css", "text/css"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
LARGEST_REQUEST = 2**16


class Action(BaseModel):
    do: Literal["view", "answer", "undo", "refit", "more"]
    mode: Literal["label", "check"]
    id: str = ""
    label: str = ""


class Server(ThreadingHTTPServer):
    def __init__(self, session: Session, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
        self.session, self.secret, self.one_at_a_time = session, secrets.token_urlsafe(16), threading.Lock()

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.secret}/"

    def act(self, action: Action) -> dict[str, Any]:
        session = self.session
        with self.one_at_a_time:
            match action.do:
                case "answer":
                    session.answer(action.mode, action.id, action.label)
                case "undo":
                    session.undo(action.mode)
                case "refit":
                    session.refit()
                case "more":
                    session.more_checks()
            return session.view(action.mode)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def _route(self) -> str | None:
        """What is asked for, unless the request comes from another site or lacks the secret."""
        host, (_, secret, route) = (
            self.headers.get("Host", ""),
            [*self.path.partition("?")[0].split("/", 2), "", ""][:3],
        )
        is_ours = host.partition(":")[0] in ("127.0.0.1", "localhost") and self.headers.get("Origin") in (
            None,
            f"http://{host}",
        )
        if is_ours and secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            return route
        self._refuse(HTTPStatus.FORBIDDEN, "Open the address that fewlabel review printed.")
        return None

    def do_GET(self) -> None:
        if (route := self._route()) is None:
            return
        if route in ASSETS:
            package, name, kind = ASSETS[route]
            return self._send(f"{kind}; charset=utf-8", files(package).joinpath("assets", name).read_bytes())
        try:
            if not (row := route.removeprefix("item/")).isdecimal():
                raise Unreadable("no such item")
            self._send(*self.server.session.media(int(row[:12])))
        except Unreadable as error:
            self._refuse(HTTPStatus.NOT_FOUND, str(error))

    def do_POST(self) -> None:
        if self._route() is None:
            return
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 9 and int(length) <= LARGEST_REQUEST):
            return self._refuse(HTTPStatus.BAD_REQUEST, "The request is too long.")
        try:
            view = self.server.act(Action.model_validate_json(self.rfile.read(int(length))))
        except ValidationError:
            return self._refuse(HTTPStatus.BAD_REQUEST, "The request is not one that the page makes.")
        except (InputError, OSError) as error:
            return self._refuse(HTTPStatus.CONFLICT, str(error))
        self._send("application/json", json.dumps(view).encode())

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send("text/plain; charset=utf-8", message.encode(errors="backslashreplace"), status)

    def _send(self, kind: str, content: bytes, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": kind, "Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: Any) -> None:
        """Requests are not logged, since each holds the secret."""
