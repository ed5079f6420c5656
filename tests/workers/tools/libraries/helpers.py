import base64
import threading

from wakeline import Image

PICTURE = Image(b"\x89PNG", "image/png")
BASE64 = base64.b64encode(PICTURE.data).decode()
DATA_URL = f"data:image/png;base64,{BASE64}"
DEPS = {"database": "main"}
SECRET = "hunter2"


def in_tool_thread():
    return threading.current_thread().name.startswith("wakeline-tool")


def said(result):
    return result.outcome, "".join(block.text for block in result.content)
