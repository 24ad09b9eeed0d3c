"""A player for laws under the standard rules: it measures at random, and answers with a product of powers."""

from random import Random


def play(briefing, history):
    controls = briefing["controls"]
    if briefing["protocol"] == "adaptive" and len(history) < briefing["budget"]:
        random = Random(len(history))
        values = {
            c["name"]: random.choice(c["allowed_values"] or [random.uniform(c["minimum"], c["maximum"])])
            for c in controls
        }
        return {"kind": "experiment", "experiment": {"controls": values}}

    lowest = {c["name"]: min(c["allowed_values"] or [c["minimum"]]) for c in controls}
    positive = [name for name, low in lowest.items() if not isinstance(low, str) and low > 0]
    lines = []
    for i, readout in enumerate(briefing["readouts"]):
        powers = {f"p{i}_{j}": name for j, name in enumerate(positive)}
        lines += [f"param {name} = 1" for name in (f"a{i}", *powers)]
        lines += [f"{readout['name']} = a{i}" + "".join(f"*{name}^{power}" for power, name in powers.items())]
    return {"kind": "final", "final": {"program": "\n".join(lines)}}
