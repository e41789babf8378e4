from types import SimpleNamespace

from raycascade import progress


def test_logs_show_rate_and_time_left_of_this_attempt(capsys, monkeypatch):
    clock = iter([0, 20, 60, 60])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress.track("Bank", 1000, "states", done=400) as advance:
        advance(200)
        advance(400)
    assert capsys.readouterr().err.splitlines() == [
        "Bank: 600/1,000 states, 10.0/s, 0:00:40 left",
        "Bank: 1,000 states, the last 600 in 60.0 s",
    ]
