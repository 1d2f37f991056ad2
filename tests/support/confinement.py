"""What the root zone's processes may do."""

from support.node import Node

HELPERS_USER = "1900000000"
NO_CAPABILITIES = "0" * 16


def confinements(node: Node, name: str) -> set[tuple[str, str, int]]:
    """Of the processes of that name: the user, the capabilities, and the filters beyond the unit's."""
    said = node.sh(f"""fields() {{ grep -E '^(Uid|CapPrm|Seccomp_filters):' /proc/$1/status | cut -f2; }}
        for pid in $(pgrep -x {name}); do
            unit=$(cut -d/ -f3 /proc/$pid/cgroup) || continue
            echo $(fields $pid) $(fields $(systemctl show -P MainPID $unit))
        done""").stdout.decode()
    lines = [words for words in map(str.split, said.splitlines()) if len(words) == 6]
    return {(words[0], words[1], int(words[2]) - int(words[5])) for words in lines}
