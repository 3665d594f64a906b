"""The page's routes. ``guard`` stands before all of them."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pydantic
from fastapi import FastAPI, HTTPException, Query, Request, Response, WebSocket
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException as AnyHTTPException
from starlette.requests import ClientDisconnect

from crossview.ui import messages, pictures
from crossview.ui.connection import Connection
from crossview.ui.judging import Judging
from crossview.ui.matches import MatchRecorder
from crossview.ui.messages import MAX_LEVEL_BYTES, MAX_MESSAGE_BYTES, MAX_UPLOAD_BYTES, PersonsName
from crossview.ui.playback import playable_copy
from crossview.ui.session import Session
from crossview.ui.votes import first_problem
from policies import SBCPolicy

_STATIC = Path(__file__).resolve().with_name("static")
_Message = TypeVar("_Message", bound=messages.Message)


def make_app(session: Session, judging: Judging, matches: MatchRecorder, token: str) -> FastAPI:
    # FastAPI's own docs load from another site, and its telemetry would record the token.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    app.mount(f"/static/{token}", StaticFiles(directory=_STATIC))
    for fault in (ValueError, OSError, RequestValidationError, AnyHTTPException, ClientDisconnect):
        app.add_exception_handler(fault, _refusal)
    page = (_STATIC / "index.html").read_text("utf-8").replace("{static}", f"static/{token}")
    app.get("/")(lambda: HTMLResponse(page))
    _add_game_routes(app, session)
    _add_judging_routes(app, judging)
    _add_match_routes(app, matches)
    return app


def _add_game_routes(app: FastAPI, session: Session) -> None:
    connection, choices, folders = Connection(session), session.choices, session.folders

    @app.websocket("/ws")
    async def control(socket: WebSocket) -> None:
        await connection.serve(socket)

    @app.get("/api/choices")
    def list_choices() -> dict[str, Any]:
        setup = session.controller.setup
        return {
            "setup": setup,
            "menus": choices.menus(setup),
            "max_upload_bytes": MAX_UPLOAD_BYTES,
            "max_level_bytes": MAX_LEVEL_BYTES,
        }

    @app.get("/api/menus")
    def list_menus(engine: str, scenario: str = "") -> dict[str, list[str]]:
        return choices.menus(messages.GameChoice(engine=engine, task="", scenario=scenario))

    @app.post("/api/level")
    async def add_level(request: Request, name: Annotated[str, Query(max_length=255)]) -> str:
        content = await _body(request, MAX_LEVEL_BYTES)
        return await run_in_threadpool(choices.levels.add, name, content)

    @app.get("/api/recordings")
    def list_recordings() -> list[dict[str, Any]]:
        return session.controller.rows

    @app.get("/api/recording")
    def recording(name: str, place: messages.Place) -> Response:
        demo = session.controller.recordings.named(name, place)
        return FileResponse(playable_copy(demo, folders.cache))

    @app.post("/api/upload")
    async def upload(request: Request) -> None:
        image = await _body(request, MAX_UPLOAD_BYTES)
        session.submit(await run_in_threadpool(pictures.from_upload, image))

    @app.get("/api/video")
    def saved_video(name: str) -> Response:
        for file in folders.videos.glob("*.mp4"):
            if file.name == name and folders.hold(file):
                return FileResponse(file, filename=name)
        raise HTTPException(404, "There is no such video.")

    @app.get("/api/demo-frame")
    def demo_frame(demo: str, frame: Annotated[int, Query(ge=0, lt=2**31)]) -> Response:
        policy = session.controller.policy
        demos = policy.demos if isinstance(policy, SBCPolicy) else []
        copied = next((each for each in demos if each.name == demo), None)
        if copied is None or not (copied.video.exists() and folders.hold(copied.video)):
            raise HTTPException(404, "To see its video, give its folder with --folders.")
        if (jpeg := pictures.demo_frame(copied, frame)) is None:
            raise HTTPException(404, "Its video has no such frame.")
        return Response(jpeg, media_type="image/jpeg")


def _add_judging_routes(app: FastAPI, judging: Judging) -> None:
    @app.get("/api/pair")
    def next_pair(judge: PersonsName, skipped: str = "") -> dict[str, Any]:
        return judging.next_for(judge, skipped.split())

    @app.get("/api/pair/video")
    def pair_video(pair: str, judge: PersonsName, side: Literal["left", "right"]) -> Response:
        return FileResponse(judging.video(pair, judge, int(side == "right")))

    @app.get("/api/pair/goal")
    def pair_goal(pair: str) -> Response:
        return Response(judging.goal_picture(pair), media_type="image/jpeg")

    @app.post("/api/vote")
    async def vote(request: Request) -> None:
        await run_in_threadpool(judging.vote, await _message(request, messages.Ballot))

    @app.get("/api/ratings")
    def ratings() -> list[dict[str, Any]]:
        return judging.ratings()


def _add_match_routes(app: FastAPI, matches: MatchRecorder) -> None:
    @app.post("/api/match")
    async def start_match(request: Request) -> None:
        await run_in_threadpool(matches.start, await _message(request, messages.Match))

    @app.get("/api/match")
    def match_progress() -> dict[str, Any]:
        return matches.progress

    @app.post("/api/match/stop")
    def stop_match() -> None:
        matches.stop()


async def _body(request: Request, limit_bytes: int) -> bytes:
    too_large = HTTPException(413, f"That is over the limit of {limit_bytes:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():  # A chunked body names no length.
        body += chunk
        if len(body) > limit_bytes:
            raise too_large
    return bytes(body)


async def _message(request: Request, kind: type[_Message]) -> _Message:
    return kind.model_validate_json(await _body(request, MAX_MESSAGE_BYTES))


def _refusal(request: Any, error: Exception) -> Response:
    """Every refusal is one line of plain text, which the page shows as it is."""
    if isinstance(error, AnyHTTPException):
        return PlainTextResponse(error.detail, error.status_code)
    if isinstance(error, pydantic.ValidationError | RequestValidationError):
        return PlainTextResponse(first_problem(error), 400)  # type: ignore[arg-type]
    return PlainTextResponse(str(error), 500 if isinstance(error, OSError) else 400)
