"""An OpenAI-compatible server on loopback. By default it answers rightly, from what it can see in the pictures."""

import base64
import http.server
import json
import re
import threading
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass
class Asked:
    body: dict
    headers: dict

    @property
    def parts(self):
        return self.body["messages"][-1]["content"]

    @property
    def text(self):
        return "\n".join(part.get("text", "") for part in self.parts)

    @property
    def pictures(self):
        encoded = (part["image_url"]["url"].partition(",")[2] for part in self.parts if "image_url" in part)
        return [cv2.imdecode(np.frombuffer(base64.b64decode(data), np.uint8), cv2.IMREAD_COLOR) for data in encoded]

    @property
    def full_frames(self):
        return len(re.findall(r"Picture \d+: the frame", self.text))

    def data(self, label):
        return json.loads(re.search(rf"{label}: <data>(.*?)</data>", self.text)[1])

    @property
    def kind(self):
        if "pink ball" in self.text:
            return "control"
        return "planning" if "Case: " in self.text else "rollout" if "Questions: " in self.text else "greeting"


def completion(content, finish="stop", usage=True, **message):
    text = content if isinstance(content, str | None) else json.dumps(content)
    body = {"choices": [{"finish_reason": finish, "message": {"role": "assistant", "content": text} | message}]}
    return 200, body | ({"usage": {"prompt_tokens": 100, "completion_tokens": 10}} if usage else {})


def verdicts(asked, answer=lambda question: "yes", pictures=(1, 2)):
    questions = asked.data("Questions").items()
    return {"answers": {key: {"seen": "It shows.", "pictures": pictures, "answer": answer(q)} for key, q in questions}}


def sees_the_ball(asked):
    def ball(picture):
        columns = np.nonzero(np.abs(picture.astype(int) - (200, 20, 255)).max(axis=2) < 14)[1]
        return columns.mean() if len(columns) > 0.004 * picture[..., 0].size else None

    first, *_, last = pictures = asked.pictures
    start, end = ball(first), ball(last)
    truths = {
        "move or change": any(not np.array_equal(first, other) for other in pictures),
        "first picture": start is not None,
        "last picture": end is not None,
        "to the right": None not in (start, end) and end > start + 10,
    }
    return verdicts(
        asked, lambda question: next("yes" if truth else "no" for words, truth in truths.items() if words in question)
    )


def proposal(**changes):
    return {
        "correct_video": "The crate ends on its side.",
        "family": "intentional_transition",
        "target": {"name": "crate", "box": [0.3, 0.4, 0.45, 0.8]},
        "anchors": [{"name": "wall", "box": [0, 0, 1, 0.4]}, {"name": "sky", "box": None}],
        "skills": [],
        "questions": ["Is the crate still whole?"],
    } | changes


class ScriptedJudge(http.server.ThreadingHTTPServer):
    """Set `script[kind]` to a function from what is asked to `(status, body)`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.asked = f"http://127.0.0.1:{self.server_port}/v1", []
        self.script = {
            "control": lambda asked: completion(sees_the_ball(asked)),
            "planning": lambda asked: completion(proposal()),
            "rollout": lambda asked: completion(verdicts(asked)),
            "greeting": lambda asked: completion({}),
        }
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def of_kind(self, kind):
        return [asked for asked in self.asked if asked.kind == kind]

    def always(self, respond):
        self.script = dict.fromkeys(self.script, respond)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        asked = Asked(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), dict(self.headers))
        self.server.asked.append(asked)
        status, body = self.server.script[asked.kind](asked) if self.path == "/v1/chat/completions" else (404, {})
        payload = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (
            ("Content-Type", "application/json"),
            ("Content-Length", len(payload)),
            ("retry-after-ms", 1),
        ):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
