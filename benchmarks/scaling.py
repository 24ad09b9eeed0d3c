"""The `score` command on 2,000 and on 20,000 programs of the reference kind: its time and its memory."""

import json
import tempfile
from pathlib import Path

import harness
import workloads


def main():
    harness.describe_machine()
    workload = workloads.generated("", workloads.REFERENCE_TERMS, states=3, experiments=4, rows=40, count=20_000)
    lines = [json.dumps({"id": name, "program": text}) + "\n" for name, text in workload.programs.items()]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        workload.table.to_csv(folder / "data.csv", index=False)

        def score(count, remark):
            (folder / "programs.jsonl").write_text("".join(lines[:count]))
            arguments = (folder / "programs.jsonl", folder / "data.csv", "--out", folder / "ranking.csv")
            seconds, memory = harness.run_command("score", *arguments, cache=folder / "cache")
            print(f"{count:,} programs, {remark}: {seconds:.1f} s, {memory / 1e9:.2f} GB", flush=True)
            return seconds, memory

        score(2000, "empty cache")
        (few, _), (many, memory) = score(2000, "cache filled"), score(20_000, "cache filled")
    harness.target("time for 20,000 over that for 2,000", many / few, at_most=11)
    harness.target("GB for 20,000", memory / 1e9, at_most=2)
    harness.finish()


if __name__ == "__main__":
    main()
