"""Serves the working folder on loopback, and only the metrics on the pod's address.

`kubectl port-forward` reaches loopback, and needs a permission in the cluster. Any pod can reach
the pod's address.

Usage: viewer.py POD_ADDRESS PORT
"""

import mimetypes
import socket
import sys
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

METRICS = "/latest/report.prom"


class MetricsOnly(SimpleHTTPRequestHandler):
    def send_head(self) -> Any:  # noqa: ANN401
        if self.path == METRICS:
            return super().send_head()
        return self.send_error(HTTPStatus.NOT_FOUND)


class PodServer(ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET


mimetypes.add_type("text/plain", ".prom")  # Prometheus 3 refuses a file whose type is not text.
metrics = PodServer((sys.argv[1], int(sys.argv[2])), MetricsOnly)
files = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), SimpleHTTPRequestHandler)
Thread(target=metrics.serve_forever, daemon=True).start()
print(f"Serving {METRICS} on the pod's address, and every file on loopback.", flush=True)
files.serve_forever()
