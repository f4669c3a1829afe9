"""The review's web server: on loopback only, behind a token, and for its own page alone."""

import hmac
import re
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from dpmbias._errors import InputError
from dpmbias._files import strict_json
from dpmbias.curation import spelled
from dpmbias.data import WRITERS
from dpmbias.review._merge_command import MergeCommand
from dpmbias.review._pictures import Pictures
from dpmbias.review._review import Review

_LOOPBACK = "127.0.0.1"
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?")  # A tunnel may change the port.
_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_LARGEST_REQUEST = 2**22  # bytes
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _QuietHandler(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log(self, *arguments: Any) -> None:  # type: ignore[override]
        """A line for each request would fill the terminal, and repeat the token."""


class ReviewServer:
    """Serves a review at `address` while it is entered. `stopped` is set when the page asks."""

    def __init__(self, review: Review, merge: MergeCommand, *, port: int = 0) -> None:
        token = secrets.token_urlsafe(24)
        self.stopped = threading.Event()
        app = _application(_routes(review, merge, self.stopped.set), token)
        try:
            with socket.create_server((_LOOPBACK, port)) as listener:
                self._server = make_server(
                    _LOOPBACK,
                    port,
                    app,
                    threaded=True,
                    request_handler=_QuietHandler,
                    fd=listener.fileno(),
                )
                self.address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (")[0]
            raise InputError(f"can't listen on port {port}: {cause}") from error

    def __enter__(self) -> "ReviewServer":
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()


def _application(routes: Blueprint, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_REQUEST
    app.register_blueprint(routes, url_prefix=f"/{token}")

    @app.before_request
    def refuse_strangers() -> None:
        """Any site that the person visits can send requests here, even under its own name."""
        host = request.headers.get("Host", "")
        if not _OWN_HOST.fullmatch(host):
            abort(403, "This page is served only as 127.0.0.1 or localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "Requests from other sites are refused.")
        if not hmac.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that `dpmbias review` printed.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Response:
        return _text(str(error.description), error.code or 400)

    @app.errorhandler(InputError)
    def failed(error: InputError) -> Response:
        return _text(str(error), 409)

    def malformed(error: Exception) -> Response:
        return _text(f"The request can't be met: {error}", 400)

    for kind in (ValueError, LookupError, TypeError):
        app.register_error_handler(kind, malformed)
    return app


def _routes(review: Review, merge: MergeCommand, stop: Callable[[], None]) -> Blueprint:
    routes = Blueprint("review", __name__)
    pictures = Pictures()
    static_files = {path.name: path for path in _STATIC.iterdir() if path.suffix in _MEDIA_TYPES}

    def summary() -> dict[str, Any]:
        commands = {to: spelled(merge.text(to)) for to in WRITERS}
        return review.summary() | {"commands": commands, "to": merge.to}

    calls: dict[str, Callable[..., Any]] = {
        "overview": review.overview,
        "page": review.page,
        "state": review.state,
        "revision": review.revision,
        "neighbours": review.neighbours,
        "preview": review.preview,
        "change": review.change,
        "summary": summary,
        "problems": review.problems,
    }

    @routes.get("/")
    @routes.get("/<name>")
    def static_file(name: str = "index.html") -> Response:
        path = static_files.get(name) or abort(404, "There is no such page.")
        return Response(path.read_bytes(), mimetype=_MEDIA_TYPES[path.suffix])

    @routes.get("/picture/<int:number>")
    def picture(number: int) -> Response:
        if number >= len(review.cards.samples):
            abort(404, "There is no such image.")
        region = list(map(float, request.args["region"].split(",")))
        content = pictures.jpeg(review.cards.samples[number], region, int(request.args["side"]))
        return Response(content, mimetype="image/jpeg")

    @routes.post("/api/<name>")
    def call(name: str) -> Response:
        function = calls.get(name) or abort(404, "There is no such call.")
        return Response(strict_json(function(**request.get_json())), mimetype="application/json")

    @routes.post("/api/stop")
    def stop_serving() -> Response:
        response = Response("null", mimetype="application/json")
        response.call_on_close(stop)
        return response

    return routes


def _text(message: str, status: int) -> Response:
    return Response(spelled(message), status, mimetype="text/plain")
