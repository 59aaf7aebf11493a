"""stand_in.py STATUS LOG COMMAND...: run a command beside a server that answers with STATUS.

With the status `none` it hangs up instead. `{address}` in the command becomes the server's.
What is posted to it is appended to LOG.
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

status, log, *command = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with open(log, "a") as file:
            print(json.dumps([self.path, json.loads(body or "null")]), file=file)
        if status == "none":
            return
        stored = {"success": True, "data": {"_id": "1", "validation": {"state": "eligible"}}}
        answer = json.dumps(stored if status == "200" else {"message": "Not for you"}).encode()
        self.send_response(int(status))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f"127.0.0.1:{server.server_port}"
sys.exit(subprocess.run([part.replace("{address}", address) for part in command]).returncode)
