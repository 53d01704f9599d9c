import base64
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import handspan
from handspan.env.settings import Settings
from handspan.registry.models import register
from handspan.registry.runs import RunLog
from helpers import mlflow, run


def test_a_servers_password_is_sent_and_never_shown(monkeypatch, capfd):
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            heard.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200 if "/runs/" in self.path else 418)
            self.end_headers()
            self.wfile.write(json.dumps({"run": {"info": {"run_id": "r", "experiment_id": "1"}}}).encode())

        do_GET = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:sesame%21@127.0.0.1:{server.server_port}")
        for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
            monkeypatch.setenv(name, "")
        mlflow().set_terminated("r")
        with pytest.raises(handspan.InputError) as error:
            handspan.load("models:/hand@champion")
        server.shutdown()
    shown = "".join(capfd.readouterr()) + str(error.value)
    assert "View run" in shown
    assert "sesame" not in shown
    assert set(heard) == {"Basic " + base64.b64encode(b"me:sesame!").decode()}


def test_a_local_version_with_graphs_loads_without_mlflow_or_torch_as_mlflow_would_resolve_it(export_folder):
    client = mlflow()
    for _ in range(3):
        register(client, RunLog.start(client, Settings.from_environment(), "a", {}).run_id, export_folder, "hand")
    client.set_registered_model_alias("hand", "champion", "1")
    client.delete_model_version("hand", "3")
    program = "import sys, handspan; sys.modules.update(mlflow=None, torch=None); "
    program += "print(*(handspan.load(name).name for name in sys.argv[1:]))"
    names = run(
        [sys.executable, "-c", program, "models:/hand@champion", "models:/hand/latest", "models:/hand/2"]
    ).stdout
    assert names.split() == ["models:/hand/1", "models:/hand/2", "models:/hand/2"]
    for gone in ("models:/hand/3", "models:/hand@other"):
        with pytest.raises(handspan.InputError, match="there is no model"):
            handspan.load(gone)
