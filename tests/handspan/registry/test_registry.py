import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import handspan
from helpers import mlflow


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
    assert ("View run" in shown, "sesame" in shown) == (True, False)
    assert set(heard) == {"Basic " + base64.b64encode(b"me:sesame!").decode()}
