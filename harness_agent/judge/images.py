"""Pictures from an OpenAI-compatible image endpoint. Each is saved as it arrives, so that none is paid for twice."""

import base64
import json
from io import BytesIO
from pathlib import Path
from typing import Any

import PIL.Image

from harness_agent.errors import JudgeError, JudgeUnreachable, UnusableReply
from harness_agent.files import digest, write_atomically
from harness_agent.judge.chat import Reply, Request, Role, Served
from harness_agent.run_plan import JudgeChoice

IMAGE = Role("image", "HARNESSEVAL_IMAGE_KEY", opens_gently=True)


class ImageEndpoint(Served):
    def __init__(self, choice: JudgeChoice, size: str | None) -> None:
        import openai

        super().__init__(choice, IMAGE)
        self._client = self._client.with_options(http_client=openai.DefaultHttpxClient(follow_redirects=False))
        self._choice = choice
        self._size: dict[str, Any] = {"size": size} if size else {}

    def paint(self, prompt: str, variant: object) -> Path:
        """The file of a picture. Another `variant` asks for another picture of the same prompt."""
        path = self._choice.folder / f"{digest([self._choice.identity, self._size, prompt, variant])[:32]}.image"
        if not path.exists():
            write_atomically(path, _picture_in(self(Request("", [prompt], None, 0)).text))
        return path

    def _send(self, **fields: Any) -> Any:
        import openai

        (prompt,) = (part["text"] for part in fields.pop("messages")[-1]["content"])
        try:
            return self._client.images.with_raw_response.generate(prompt=prompt, **fields, **self._size)
        except openai.BadRequestError as error:
            if any(word in str(error) for word in ("content_policy", "moderation")):
                raise UnusableReply(self._named("model refused the prompt", error)) from None
            raise

    def _options(self, request: Request) -> dict[str, Any]:
        """Models that only ever send the bytes refuse to be asked for them."""
        return {} if self._refused else {"response_format": "b64_json"}

    def _read(self, body: str) -> Reply:
        return Reply(body)


def _picture_in(body: str) -> bytes:
    try:
        (first, *_) = json.loads(body)["data"]
        if not first.get("b64_json") and first.get("url"):
            raise JudgeUnreachable("The image endpoint sent a link, which is never followed; it must send b64_json.")
        picture = base64.b64decode(first["b64_json"])
        PIL.Image.open(BytesIO(picture), formats=["PNG", "JPEG", "WEBP"]).load()
    except (ValueError, LookupError, TypeError, AttributeError, OSError, PIL.Image.DecompressionBombError) as error:
        raise JudgeError("What the image endpoint sent is not a picture. The same command resumes.") from error
    return picture
