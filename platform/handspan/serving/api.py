"""The HTTP interface, round a `Service`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, File, Form, Request, UploadFile, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.concurrency import run_in_threadpool

from handcore.depth import DEPTH_HELP
from handcore.errors import InputError
from handcore.hints import HINTS, MIN_SCORE, MIN_SCORE_HELP, Hints
from handspan.env import release
from handspan.media.calibrations import CALIBRATION_HINTS, MAX_SENT_BYTES, sent_intrinsics
from handspan.media.photos import MAX_BYTES, MAX_PIXELS, TooLargeError
from handspan.serving.admission import PREDICT, STREAM, Admission
from handspan.serving.guard import Guard
from handspan.serving.live import serve_stream
from handspan.serving.metrics import exposition
from handspan.serving.replies import MESH_HELP, Prediction, Refusal, mesh_json
from handspan.serving.service import Question, Service

_SCRIPTS = ("drawing.js", "results.js", "webcam.js", "app.js")
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src blob: data:; "
    "connect-src 'self'; frame-ancestors 'none'"
)


def _page() -> str:
    """One document, so that it needs no other open path."""
    folder = Path(__file__).with_name("page")
    html, style, *scripts = (
        (folder / name).read_text(encoding="utf-8") for name in ("index.html", "style.css", *_SCRIPTS)
    )
    return html.replace("/* style */", style).replace("/* scripts */", "\n".join(scripts))


def build_api(service: Service, digest: str | None, capacity: int = 40, origins: Collection[str] = ()) -> FastAPI:
    """`digest` is that of the bearer token, if there is one. `capacity` is the most predictions in progress."""
    api = FastAPI(title="Handspan", version=release.__version__, redoc_url=None)
    secured = [Depends(HTTPBearer(auto_error=False))] if digest else []  # for the OpenAPI docs; Guard does the checking
    page = _page()
    limits = f"At most {MAX_BYTES // 10**6} MB and {MAX_PIXELS // 10**6} million pixels"
    refusals: dict[int | str, dict[str, Any]] = {
        413: {"model": Refusal, "description": "The picture is past a limit"},
        422: {"model": Refusal, "description": "The picture or a field cannot be used"},
        503: {"description": "The queue is full; try again"},
    }

    @api.post(PREDICT, response_model=Prediction, responses=refusals, dependencies=secured)
    async def predict(
        image: Annotated[UploadFile, File(description=limits)],
        box: Annotated[str | None, Form(description=HINTS["box"])] = None,
        intrinsics: Annotated[str | None, Form(description=HINTS["intrinsics"])] = None,
        side: Annotated[str | None, Form(description=HINTS["side"])] = None,
        hand_length: Annotated[str | None, Form(description=HINTS["hand_length"])] = None,
        mirrored: Annotated[bool, Form(description=HINTS["mirrored"])] = False,
        max_hands: Annotated[int | None, Form(description="Only the surest. By default, all.")] = None,
        min_score: Annotated[float, Form(description=MIN_SCORE_HELP)] = MIN_SCORE,
        calibration: Annotated[UploadFile | str | None, File(description=CALIBRATION_HINTS["calibration"])] = None,
        camera: Annotated[str | None, Form(description=CALIBRATION_HINTS["camera"])] = None,
        depth: Annotated[UploadFile | None, File(description=f"{DEPTH_HELP} A PNG or a TIFF.")] = None,
        mesh: Annotated[bool, Form(description=MESH_HELP)] = False,
        preview: Annotated[bool, Form(description="Add the upright picture as a JPEG.")] = False,
    ) -> Response:
        """The hands in one picture. For video there is the WebSocket `/v1/stream`."""
        sent = calibration.encode() if isinstance(calibration, str) else None
        if calibration and not isinstance(calibration, str):
            sent = await calibration.read(MAX_SENT_BYTES + 1)
        lens = await run_in_threadpool(sent_intrinsics, intrinsics, sent, camera) if sent or camera else intrinsics
        hints = Hints.of(box, lens, side, hand_length, mirrored, max_hands, min_score)
        question = Question(image.file, hints, depth.file if depth else None, mesh, preview)
        return JSONResponse(await service.predict(question))

    @api.get("/v1/mesh", dependencies=secured)
    async def mesh_faces() -> Response:
        """What all hands share: the triangles of each side's mesh, anticlockwise from outside; joints; and bones."""
        return JSONResponse(mesh_json())

    @api.websocket(STREAM)
    async def stream(socket: WebSocket) -> None:
        await serve_stream(socket, service)

    @api.get("/v1/model", dependencies=secured)
    async def model() -> dict[str, Any]:
        """The version that answers, where it came from, and the licences of its training data."""
        name = service.predictor.name
        lineage = service.predictor.lineage
        return {
            "model": name,
            "version": name.rpartition("/")[2] if name.startswith("models:") else None,
            "following": service.following,
            "problem": service.problem,
            "finds_hands": service.predictor.detector is not None,
            "licences": lineage.licences,
            "lineage": lineage.to_json(groups=False),
        }

    @api.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/metrics", response_class=Response, dependencies=secured)
    async def metrics() -> Response:
        """For Prometheus, from every replica."""
        return Response(exposition(await service.snapshots()), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @api.get("/", include_in_schema=False)
    async def index() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @api.exception_handler(InputError)
    async def refuse(request: Request, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 413 if isinstance(error, TooLargeError) else 422)

    @api.exception_handler(RequestValidationError)
    async def refuse_form(request: Request, error: RequestValidationError) -> Response:
        field = error.errors()[0]["loc"][-1]
        forms = {
            "image": "an uploaded file in a multipart form, as in curl -F image=@hand.jpg",
            "depth": "an uploaded file, as in curl -F depth=@depth.png",
            **dict.fromkeys(("mirrored", "mesh", "preview"), "true or false"),
            "max_hands": "a whole number",
            "min_score": "a number",
        }
        form = forms.get(field, "text")
        return JSONResponse({"detail": f"the field '{field}' must be {form}"}, 422)

    api.add_middleware(Guard, digest, origins)
    api.add_middleware(Admission, service.metrics, capacity)
    return api
