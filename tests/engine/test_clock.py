from unsatz_jax.engine.clock import _Clock


def test_overlapping_stops_count_once(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    clock, now[0] = _Clock(), 1.0
    with clock.stopped():
        now[0] = 3.0
        with clock.stopped():
            now[0] = 6.0
        assert clock.now() == 1
        now[0] = 7.0
    now[0] = 9.0
    assert clock.now() == 3
