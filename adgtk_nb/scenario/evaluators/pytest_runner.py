"""A script that runs pytest and writes each test's result as JSON: REPORT PYTEST_ARGUMENT…

The code under test shares this process, so pytest's exit status proves nothing: a test has passed
only if it was collected and then ran to its end. It imports nothing of ours, to work in the sandbox.
"""

import json
import sys
from pathlib import Path
from typing import Any


def _is_marked(item: Any) -> bool:
    """Whether the test's author, and not the code under test, lets it be skipped."""
    owners = [getattr(item, name, None) for name in ("cls", "obj")]
    flags = ("__unittest_skip__", "__unittest_expecting_failure__")
    decorated = any(hasattr(owner, flag) for owner in owners for flag in flags)
    return decorated or any(map(item.get_closest_marker, ("skip", "skipif", "xfail")))


class Tally:
    def __init__(self) -> None:
        self.passed: dict[str, bool] = {}
        self._may_skip: set[str] = set()
        self._ran: dict[str, bool] = {}

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.passed[report.nodeid] = False

    def pytest_collection_finish(self, session: Any) -> None:
        self.passed |= {item.nodeid: False for item in session.items}
        self._may_skip = {item.nodeid for item in session.items if _is_marked(item)}

    def pytest_runtest_logreport(self, report: Any) -> None:
        test = report.nodeid
        if report.when == "call" or not report.passed:
            self._ran[test] = report.passed and self._ran.get(test, True)
        if report.skipped and test in self._may_skip:
            self.passed.pop(test, None)
        elif report.when == "teardown" and test in self.passed:
            self.passed[test] = self._ran.get(test, False)


def main() -> None:
    import pytest

    report, tally = Path(sys.argv.pop(1)), Tally()
    report.write_text("")  # pytest could be imported, so what follows is up to the code under test
    status = pytest.main(sys.argv[1:], [tally])
    report.write_text(json.dumps([int(status), list(tally.passed.values())]))


if __name__ == "__main__":
    main()
