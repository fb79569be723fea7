"""A command for `generate` to run. The word before a hyphen in a case's id says how that job goes wrong."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

request = json.loads(Path(sys.argv[1]).read_bytes())
video, calls = Path(os.environ["VIDEO"]).read_bytes(), Path(os.environ["CALLS"])
told = {
    "arguments": sys.argv[1:],
    "environment": dict(os.environ),
    "request": request,
    "files": {path.name: path.read_text("latin-1") for path in Path(sys.argv[1]).parent.rglob("*") if path.is_file()},
}
with calls.open("a") as file:
    print(json.dumps(told), file=file)
for job in request["jobs"]:
    fault, output = job["case_id"].partition("-")[0], Path(job["output_video"])
    if fault == "crash":
        sys.exit("out of memory")
    if fault == "hang":
        helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        calls.with_name("draft").write_text(f"{os.getpid()} {helper.pid}")
        calls.with_name("draft").replace(calls.with_name("pids"))
        time.sleep(60)
    time.sleep(0.02)  # File times are coarse.
    if fault != "silent":
        output.write_bytes(video[: len(video) // 2] if fault == "cut" else video)
    if fault in ("vouched", "badmetadata"):
        Path(job["metadata"]).write_text(json.dumps({"concat": {"segment_frame_counts": [4 * (fault == "vouched")]}}))
    if fault in ("stopped", "vouched"):
        sys.exit(1)
