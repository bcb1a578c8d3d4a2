import json
import shlex
import sys
from pathlib import Path

import pytest
from harness import PACELINE, run


class Bench:
    """Runs `paceline bench` in a scratch folder against the fake server."""

    def __init__(self, folder):
        self.folder = folder
        self.journal_path = folder / "journal"
        script = Path(__file__).with_name("fake_server.py")
        self.fake = shlex.join([sys.executable, "-IS", str(script), "--journal", str(self.journal_path)])
        self.model = folder / "modèle 1.gguf"
        self.model.write_text("not a model")

    def command(self, *flags, workloads="code", rounds=2, **configs):
        """Each keyword is a configuration, with its flags for the fake server."""
        words = [PACELINE, "bench", "-m", self.model, "--serve-command", self.fake, "--rounds", rounds]
        words += ["--json", self.folder / "out.json", "--log-dir", self.folder / "logs/new"]
        words += ["--workloads", workloads] if workloads else []
        for name, args in configs.items():
            words += ["--config", f"{name}=--tag {name} {args}"]
        return [str(word) for word in (*words, *flags)]

    def __call__(self, *flags, expect=0, **options):
        return run(*self.command(*flags, **options), expect=expect, env={"http_proxy": "not a proxy"})

    def report(self):
        return json.loads((self.folder / "out.json").read_text())

    def cells(self, config):
        return {row["name"]: row["cells"][config] for row in self.report()["results"]}

    def journal(self, event):
        lines = self.journal_path.read_text().split("\n")[:-1] if self.journal_path.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]

    def measured(self, tag):
        """The bodies of the completion requests that one configuration got, without the warm-up."""
        bodies = [entry["body"] for entry in self.journal("/completion") if entry["tag"] == tag]
        return [body for body in bodies if isinstance(body["prompt"], list)]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
