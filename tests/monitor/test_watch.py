"""Alerts about entries that break no rule."""

from tests.support.forge import ALICES, change
from tests.support.processes import eventually

OPTIONS = ("--watch-prefix", "user/al/=alice", "--watch-deletes", "3/1h", "--watch-key", "carol")


def test_an_admin_makes_another_admin(scene):
    scene.forge.offer(scene.forge.grant("dave", "write"))
    scene.forge.offer(scene.forge.grant("mallory", "admin"))
    alert = scene.monitor.alerted("new-admin")
    assert alert["message"].endswith("entry 7: 'admin' made 'mallory' an admin")
    assert scene.monitor.alerts() == [alert]


def test_an_unexpected_writer_writes_or_retracts_under_a_watched_prefix(scene):
    forge, monitor = scene.forge, scene.monitor
    forge.offer(forge.write("user/alice", by="bob"))
    forge.offer(forge.write("user/al/city", by="bob"))
    forge.offer(forge.mark("retract", ALICES))
    eventually(lambda: len(monitor.alerts("unexpected-writer")) == 2)
    assert [alert["message"].split(", ")[1] for alert in monitor.alerts()] == [
        "entry 7: 'bob' made a write of 'user/al/city'",
        "entry 8: 'admin' made a retract of 'user/al/city'",
    ]


def test_a_burst_of_deletes_is_one_alert(scene):
    forge, monitor = scene.forge, scene.monitor
    for number in range(6):
        forge.offer(forge.write(change(f"k{number}", None), by="bob"))
    forge.offer(forge.grant("last", "admin"))
    monitor.alerted("new-admin")  # alerts are delivered in order
    assert ["entry 8: 3 deletes within 1h" in alert["message"] for alert in monitor.alerts("delete-burst")] == [True]


def test_a_watched_name_is_granted_and_then_signs(scene):
    scene.forge.offer(scene.forge.grant("carol", "write"))
    scene.forge.offer(scene.forge.write("k", by="carol"))
    eventually(lambda: len(scene.monitor.alerts("key-used")) == 2)
    granted, signed = (alert["message"] for alert in scene.monitor.alerts())
    assert granted.endswith("the name 'carol'")
    assert signed.endswith("the key of 'carol' signed a write")
