import json
import shlex

import pytest

from hopmatch.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder. Gives its output, parsed if it is JSON, or its error if it `fails`."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        output = capsys.readouterr()
        assert bool(ended.value.code) == fails, (ended.value.code, output.err)
        if fails:
            return f"{ended.value.code} {output.err}"
        return json.loads(output.out) if "--json" in line else output.out

    return run
