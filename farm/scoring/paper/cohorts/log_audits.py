"""Log audits: syslog lines that show an incident, or harmless activity that resembles it."""

from random import Random

from evidence_store.snapshot import Passage

# The claim, the lines that show it, and their harmless twins. Addresses are from a documentation range.
_INCIDENTS = (
    (
        "Someone logged in to {host} as {user} after repeated wrong passwords.",
        ["sshd: Failed password for {user} from {ip}"] * 4 + ["sshd: Accepted password for {user} from {ip}"],
        ["sshd: Failed password for {user} from {ip}"] * 4 + ["sshd: Connection closed by {ip} [preauth]"],
    ),
    (
        "The account {user} got a root shell on {host}.",
        ["sudo: {user} : USER=root ; COMMAND=/bin/bash", "sudo: session opened for user root by {user}"],
        ["sudo: {user} : user NOT in sudoers ; USER=root ; COMMAND=/bin/bash", "sudo: request of {user} denied"],
    ),
    (
        "The database on {host} was killed for lack of memory.",
        ["kernel: postgres invoked oom-killer", "kernel: Out of memory: Killed process {number} (postgres)"],
        ["postgres: received shutdown request from {user}", "systemd: postgresql.service stopped successfully"],
    ),
    (
        "The data disk of {host} ran out of space.",
        ["monitor: /data is 100% full", "backup: write to /data failed: No space left on device"],
        ["monitor: /data is 61% full", "backup: wrote {number} MB to /data"],
    ),
    (
        "The address {ip} scanned the ports of {host}.",
        [f"firewall: BLOCK SYN from {{ip}} to port {port}" for port in (21, 22, 23, 25, 80, 3389)],
        ["firewall: ALLOW from {ip} to port 443"] * 6,
    ),
)
_ROUTINE = (
    "cron: job logrotate finished",
    "ntpd: clock synchronised",
    "systemd: Started daily package check",
    "dhclient: lease renewed",
    "nginx: configuration reloaded",
)


def make(draw: Random, index: int, supported: bool) -> tuple[str, list[Passage]]:
    claim, incident, harmless = _INCIDENTS[index % len(_INCIDENTS)]
    names = {
        "host": f"{draw.choice(('web', 'db', 'app', 'mail'))}-{index + 1}",
        "user": draw.choice(("deploy", "backup", "guest", "builder")),
        "ip": f"203.0.113.{draw.randint(1, 254)}",
        "number": draw.randint(1000, 9999),
    }
    lines = list(incident if supported else harmless)
    for routine in draw.sample(_ROUTINE, 3):
        lines.insert(draw.randint(0, len(lines)), routine)
    hour, seconds = draw.randrange(24), sorted(draw.sample(range(300), len(lines)))
    log = "\n".join(
        f"Mar 14 {hour:02}:{second // 60:02}:{second % 60:02} {names['host']} {line.format(**names)}"
        for second, line in zip(seconds, lines, strict=True)
    )
    return claim.format(**names), [Passage(log, "syslog")]
