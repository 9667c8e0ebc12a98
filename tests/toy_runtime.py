"""A managed runtime for tests. It answers with its LEVEL, signals it, and logs each start to STARTS."""

import os
import sys
import threading
from pathlib import Path

from fake_server import FakeServer, completion

if __name__ == "__main__":
    level = os.environ.get("LEVEL", "")
    with Path(os.environ["STARTS"]).open("a") as starts:
        print(level, os.getpid(), sys.argv[1], file=starts)
    print("loading", level, os.environ.get("TEST_KEY"))
    if level == "broken":
        sys.exit("no such model on this machine")

    def reply(body):
        if level == "fragile":
            print("out of memory")
            os._exit(9)
        return completion(body, f"{level} {body['messages'][-1]['content']}", level=level)

    if level != "deaf":
        FakeServer(int(sys.argv[1])).reply = reply
    threading.Event().wait()
