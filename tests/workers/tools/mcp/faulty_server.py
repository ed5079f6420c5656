"""A stdio server that misbehaves. Its arguments are the behaviour, a file for its pid, and its tools."""

import json
import os
import signal
import sys
from pathlib import Path

behaviour, pid_file, tools = sys.argv[1:]
Path(pid_file).write_text(str(os.getpid()))
print("Welcome!", flush=True)
if behaviour == "complains":
    sys.exit(f"The key {os.environ['SHOP_KEY']} has expired.")
if behaviour == "silent":
    signal.pause()
while behaviour == "babbles":
    print("hello", flush=True)

for line in sys.stdin:
    request = json.loads(line)
    match request["method"]:
        case "initialize":
            info = {"name": "wayward", "version": "1"}
            answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info}}
        case "tools/list":
            answer = {"result": {"tools": json.loads(tools)}}
        case "tools/call" if request["params"]["name"] == "stick":
            Path(pid_file).with_suffix(".stuck").touch()
            signal.pause()
        case "tools/call":
            answer = {"result": {"content": [{"type": "text", "text": str(os.getpid())}]}}
        case _:
            answer = {"error": {"code": -32601, "message": "No such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
