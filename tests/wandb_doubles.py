"""A W&B server on loopback, and a reader of what a real run wrote to disk."""

import gzip
import json
import re
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BLOCK, HEADER = 32768, 7


def logged(folder):
    """The run record, history rows, summary and exit code of each start of a job, oldest first."""
    from wandb.proto.wandb_internal_pb2 import Record

    def values(items):
        return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}

    starts = []
    for path in sorted(folder.glob("wandb/*run-*/*.wandb"), key=lambda path: path.stat().st_mtime_ns):
        if path.parent.is_symlink():
            continue
        start = {"history": [], "summary": {}, "metrics": {}, "folder": path.parent}
        data, position, pieces = path.read_bytes(), HEADER, b""
        while position + HEADER <= len(data):
            if (room := -position % BLOCK) and room < HEADER:
                position += room
                continue
            _, size, kind = struct.unpack_from("<IHB", data, position)
            position += HEADER + size
            pieces += data[position - size : position]
            if kind in (1, 4):  # A whole record, or the last piece of one.
                record, pieces = Record.FromString(pieces), b""
                match record.WhichOneof("record_type"):
                    case "run":
                        start |= {"run": record.run, "config": values(record.run.config.update)}
                    case "history":
                        start["history"].append(values(record.history.item))
                    case "summary":
                        start["summary"] |= values(record.summary.update)
                    case "metric":
                        start["metrics"][record.metric.name or record.metric.glob_name] = record.metric.step_metric
                    case "exit":
                        start["exit_code"] = record.exit.exit_code
        starts.append(start)
    return starts


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.server.received.append(body)
        answer = {"data": self.answer(json.loads(body))} if self.path == "/graphql" else {}
        content = json.dumps(answer).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def answer(self, request):
        name = re.search(r"(?:query|mutation) (\w+)", request["query"])[1]
        variables = request.get("variables") or {}
        self.server.calls.append((name, variables))
        if "upsertBucket" in request["query"]:
            project = {"id": "p", "name": variables["project"], "entity": {"id": "e", "name": "team"}}
            bucket = {"id": "b", "name": variables["name"], "displayName": variables["displayName"], "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if "createRunFiles" in request["query"]:
            files = [{"name": name, "uploadUrl": f"{self.server.url}/upload"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "b", "uploadHeaders": [], "files": files}}
        if "createArtifact(" in request["query"]:
            return {"createArtifact": {"artifact": {"id": "a", "state": "COMMITTED", "artifactSequence": {}}}}
        if "upsertView" in request["query"]:
            return {"upsertView": {"view": {"id": "v", "name": variables["name"]}, "inserted": True}}
        if "viewer" in request["query"]:
            return {"viewer": {"id": "u", "entity": "team", "username": "user", "name": "user", "admin": False}}
        return {"project": None}

    def log_message(self, *arguments):
        pass


@contextmanager
def wandb_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.received, server.calls, server.status = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
