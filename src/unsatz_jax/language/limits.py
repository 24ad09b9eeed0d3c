"""Size limits. Programs come from untrusted agents, so anything larger is refused before it costs time."""

MAX_BYTES = 100_000
MAX_NODES = 20_000
MAX_DEPTH = 100
MAX_STATES = 200
MAX_INCREMENTS = 200
MAX_PARAMETERS = 500
