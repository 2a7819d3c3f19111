"""Serves the page on loopback. Data travels only over trame's WebSocket, which needs the token."""

import asyncio
import inspect
import os
import secrets
import webbrowser
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp import web
from pydantic import ValidationError
from trame.app import get_server
from trame.ui.html import DivLayout
from trame_client.widgets.core import HtmlElement
from trame_server import auth

from volseg.errors import InputError, VolsegError
from volseg.viewer.editor.api import Api, printable
from volseg.viewer.editor.review import Review

HOST = "127.0.0.1"

_PAGE = {
    "serve": {"volseg": str(Path(__file__).with_name("static"))},
    "styles": ["volseg/editor.css"],
    "module_scripts": ["volseg/main.js"],
    "vue_use": ["volseg"],
}
_HEADERS = {
    # Vue compiles its templates with eval, and trame's own page has an inline script.
    "Content-Security-Policy": (
        "default-src 'self' 'unsafe-eval' 'unsafe-inline' blob: data:; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_NO_TOKEN = "Open the whole address that volseg edit printed, with its secret. Each run has a new one."
_STOPPED = (
    '<p class="stopped">The editor has stopped, or the connection to it is lost. '
    '<span class="if-sent">Your strokes are kept. '
    "Reload this page, or run the same <code>volseg edit</code> command again.</span>"
    '<span class="if-unsent failed">Your last strokes have not reached it. This browser keeps them for this '
    "address. Restore the connection, or run the same command with "
    "<code>--port {{ window.location.port }}</code>, then open the editor again.</span></p>"
)


class EditorServer:
    def __init__(self, review: Review) -> None:
        session = review.session
        self._review, self._session, self._api = review, session, Api(session)
        self._is_leaving = False
        self._token = secrets.token_urlsafe(24)
        self._launch_keys = {secrets.token_urlsafe(24)}
        # Keeps trame from reading volseg's command line, or a host or key from the environment.
        os.environ["TRAME_ARGS"] = "--no-ws-compress"
        self._server = server = get_server(client_type="vue3")
        server.cli.set_defaults(host=HOST, authKey=self._token)
        server.enable_module(_PAGE)
        server.trigger("volseg")(self._call)
        server.controller.on_server_bind.add(self._bind)
        self._surface = None
        with DivLayout(server), HtmlElement("volseg-editor"):
            if review.describe() or not session.volume.grid.is_picture:
                from volseg.viewer.editor.surface_pane import SurfacePane

                self._surface = SurfacePane(session)
                server.trigger("volseg_crosshair")(self._surface.move_crosshair)
        server.state.update(
            {
                "trame__title": printable(f"{session.image.resolve().name} - volseg"),
                "trame__favicon": "volseg/icon.svg",
                "trame__template_error": _STOPPED,
                "volseg_status": self._status(),
                "volseg_camera": None,
            }
        )

    def run(self, port: int, on_ready: Callable[[str], None], open_browser: bool) -> None:
        """Serve until interrupted. `on_ready` gets the page's address, with its token."""

        def ready(**_: Any) -> None:
            loop = asyncio.get_running_loop()
            self._follow()
            address = f"http://{HOST}:{self._server.port}"
            on_ready(f"{address}/?secret={self._token}")
            if open_browser:
                # Other users can read a browser's command line, so it gets a key that works only once.
                loop.run_in_executor(None, webbrowser.open, f"{address}/open/{next(iter(self._launch_keys))}")

        self._server.controller.on_server_ready.add(ready)
        try:
            self._server.start(
                port=port, backend="aiohttp", open_browser=False, show_connection_info=False, timeout=0
            )
        except OSError as error:
            raise InputError(f"Port {port} is in use, or not allowed. Choose another --port.") from error

    def _follow(self) -> None:
        loop = asyncio.get_running_loop()
        self._session.live.on_change = lambda: loop.call_soon_threadsafe(self._publish)
        self._session.update_cut()
        self._session.warm_up()

    async def _next_case(self) -> None:
        """Save what has changed, and go on to the next flagged case. The page then loads anew."""
        self._is_leaving = True
        try:
            if not self._session.is_saved:
                await self._api.save()
            earlier = await asyncio.to_thread(self._review.open_next)
            self._session, self._api = self._review.session, Api(self._review.session)
            if self._surface is not None:
                self._surface.follow(self._session)
            self._follow()
            await asyncio.to_thread(earlier.live.close)
            earlier.close()
        finally:
            self._is_leaving = False

    def _status(self) -> dict[str, Any]:
        case = self._review.describe()
        if case is not None:
            case |= {"name": printable(case["name"]), "reasons": list(map(printable, case["reasons"]))}
        return self._api.status() | {"case": case}

    def _bind(self, web_server: Any) -> None:
        async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(_HEADERS)

        async def launch(request: web.Request) -> web.Response:
            if request.match_info["key"] not in self._launch_keys:
                raise web.HTTPForbidden(text=_NO_TOKEN)
            self._launch_keys.clear()
            raise web.HTTPFound(f"/?secret={self._token}")

        @web.middleware
        async def explain_refusal(request: web.Request, handler: Any) -> web.StreamResponse:
            # The WebSocket would refuse this visitor anyway, but without saying what to do.
            if request.path == "/index.html" and not (
                auth.check_secret(self._token, request.query.get("secret"))
                or auth.check_cookie(self._token, request.headers, self._server.port)
            ):
                raise web.HTTPForbidden(text=_NO_TOKEN)
            return await handler(request)

        web_server.app.middlewares.append(explain_refusal)
        web_server.app.on_response_prepare.append(add_headers)
        web_server.app.router.add_get("/open/{key}", launch)

    async def _call(
        self, action: str, arguments: dict[str, Any], identity: str | None = None
    ) -> dict[str, Any]:
        """`identity` is that of the session which the page shows, so that no stroke lands on another case."""
        if action not in (*Api.ACTIONS, "next_case"):
            return {"error": f"The editor has no action {action}."}
        if identity is not None and (self._is_leaving or identity != self._session.identity):
            return {"answer": None}
        try:
            answer = self._next_case() if action == "next_case" else getattr(self._api, action)(**arguments)
            return {"answer": await answer if inspect.isawaitable(answer) else answer}
        except (VolsegError, OSError, ValidationError) as error:
            return {"error": printable(str(error))}
        finally:
            self._session.update_cut()
            self._publish()

    def _publish(self) -> None:
        with self._server.state as state:
            state.volseg_status = self._status()
        if self._surface is not None:
            self._surface.refresh()
