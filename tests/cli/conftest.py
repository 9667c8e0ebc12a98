import io
import signal
import sys
import warnings

import pytest

from adgtk_nb.cli import main


@pytest.fixture
def command(lab, monkeypatch, capfd):
    """Runs the command line in the lab, in this process, and gives its status, output and errors."""
    monkeypatch.chdir(lab.root)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def run(*words, answers=()):
        monkeypatch.setattr(sys, "argv", ["adgtk-nb", *words])
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{answer}\n" for answer in answers)))
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        status = stop.value.code
        return (1, out, f"{err}{status}\n") if isinstance(status, str) else (status or 0, out, err)

    return run
