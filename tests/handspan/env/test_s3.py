"""A copy of the S3 file system, such as Ray's processes get."""

import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from handspan.env.patient_s3 import PatientS3


def test_a_pickled_copy_tries_more_often_than_pyarrows_three_times(monkeypatch):
    statuses = [503] * 4 + [200]

    class Recovering(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_HEAD(self):
            self.send_response(statuses.pop(0))
            self.send_header("Content-Length", "7")
            self.end_headers()

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    with ThreadingHTTPServer(("127.0.0.1", 0), Recovering) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        copy = pickle.loads(pickle.dumps(PatientS3("us-east-1", f"http://127.0.0.1:{server.server_port}")))
        assert copy.get_file_info("bucket/key").size == 7
        server.shutdown()
