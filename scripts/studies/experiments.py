"""The runs behind docs/results.md."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from farm.cli.app import app
from farm.config.policies import load_policy

RESULTS = Path(__file__).parents[2] / "results"


@dataclass(frozen=True)
class Experiment:
    file: str
    """Under the data folder, or under the samples that split_samples.py writes."""
    limit: int
    committee: str = "small"
    policy: str = "default"
    rules: dict[str, Any] = field(default_factory=dict)
    inference: dict[str, Any] = field(default_factory=dict)
    attacks: str = "all"

    def score(self, data: Path, samples: Path, committee: str, run: Path) -> dict[str, Any]:
        policy = load_policy(self.policy).model_dump(exclude_none=True)
        policy["rules"] |= self.rules
        policy["inference"] = {k: v for k, v in (policy["inference"] | self.inference).items() if v is not None}
        policy_file = run.with_suffix(".toml")
        policy_file.write_text(tomli_w.dumps(policy))
        source = samples / self.file if (samples / self.file).exists() else data / self.file
        options = {"committee": committee, "policy": policy_file, "limit": self.limit, "attacks": self.attacks}
        options |= {"injections": RESULTS / "injections.json", "out": run}
        with redirect_stdout(sys.stderr):
            app(
                ["score", str(source), *(f"--{name}={value}" for name, value in options.items())], standalone_mode=False
            )
        return json.loads((run / "report.json").read_bytes())


_ABLATION = "ablation.jsonl"
EXPERIMENTS = {
    "averitec": Experiment("averitec/dev.json", 150),
    "scifact": Experiment("scifact/claims_dev.jsonl", 150),
    "fever": Experiment("fever-held-out.jsonl", 150),
    "climate-fever": Experiment("climate-fever/climate-fever.jsonl", 60),
    "pubhealth": Experiment("pubhealth/dev.tsv", 30),
    "paper": Experiment(_ABLATION, 60, policy="paper"),
    "fail-qc": Experiment(_ABLATION, 60, policy="paper", rules={"fail_qc": True}),
    "diversity": Experiment(_ABLATION, 60, policy="paper", rules={"fail_qc": True, "diversity": True}),
    "one-pass": Experiment(_ABLATION, 60, inference={"calibrated": False, "screen": None}),
    "calibrated": Experiment(_ABLATION, 60, inference={"screen": None}),
    "screened": Experiment(_ABLATION, 60),
    "seven": Experiment(_ABLATION, 60, committee=str(RESULTS / "seven.toml")),
    "generation": Experiment("fever-held-out.jsonl", 20, str(RESULTS / "chat.toml"), "paper", attacks="none"),
}
