"""wandb_server.py STATE STATUS COMMAND...: run a command beside a stand-in for W&B's server.

STATE is a JSON file with the ids of the `live` and the `deleted` runs. A deleted id is refused with
STATUS, as the real server refuses it. `{address}` in the command becomes the server's.
"""

import gzip
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

state_file, status, *command = sys.argv[1:]
state = json.loads(Path(state_file).read_text())
PROJECT = {"name": "gridrank", "entity": {"name": "team"}, "internalId": "1"}


def run(name):
    return {
        "id": name,
        "name": name,
        "displayName": name,
        "project": PROJECT,
        "state": "finished",
        "config": "{}",
        "summaryMetrics": "{}",
        "historyTail": "[]",
        "eventsTail": "[]",
        "historyLineCount": 0,
        "eventsLineCount": 0,
        "logLineCount": 0,
        "tags": [],
        "wandbConfig": '{"t": {}}',
    }


def answer(query, variables):
    name = variables.get("name") or variables.get("id")
    if "upsertBucket" in query:
        if name in state["deleted"]:
            said = f"run {name} was previously created and deleted; try a new run id"
            return int(status), {"errors": [{"message": said}], "data": {"upsertBucket": None}}
        state["live"] = sorted({*state["live"], name})
        return 200, {"data": {"upsertBucket": {"bucket": run(name)}}}
    if "createRunFiles" in query:
        return 200, {"data": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []}}}
    if "RunResumeStatus" in query:
        bucket = run(name) if name in state["live"] else None
        return 200, {"data": {"model": PROJECT | {"bucket": bucket}}}
    if "runs(" in query:
        edges = [{"node": run(name), "cursor": name} for name in state["live"]]
        page = {"edges": edges, "pageInfo": {"endCursor": None, "hasNextPage": False}}
        found = {"runCount": len(edges), "readOnly": False, "runs": page}
        return 200, {"data": {"project": PROJECT | found}}
    viewer = {"id": "1", "entity": "team", "username": "me", "flags": "{}", "teams": {"edges": []}}
    return 200, {"data": {"viewer": viewer, "serverInfo": {"features": []}}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        code, reply = 200, {}
        if self.path == "/graphql":
            is_packed = self.headers.get("Content-Encoding") == "gzip"
            request = json.loads(gzip.decompress(body) if is_packed else body)
            code, reply = answer(request["query"], request.get("variables") or {})
        data = json.dumps(reply).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f"127.0.0.1:{server.server_port}"
code = subprocess.run([part.replace("{address}", address) for part in command]).returncode
Path(state_file).write_text(json.dumps(state))
sys.exit(code)
