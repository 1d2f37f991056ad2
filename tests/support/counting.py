"""A zone whose processes show whether they have gone on where they were."""

from support.node import wait_for

# The count is in its memory, on its disk and in its log; and it serves the file.
COUNTER = ("sh", "-c", "mkdir -p /www; httpd -h /www; n=0; trap 'exit 3' TERM; "
                       "while :; do n=$((n + 1)); echo $n >>/www/count; echo $n; sleep 0.2; done")


def assert_counts_on(node, name):
    def logged():
        return node.zonectl("logs", name).stdout.split()

    before = len(logged())
    numbers = wait_for(lambda: len(now := logged()) > before + 1 and now, f"{name} to count on")
    written = node.zonectl("exec", name, "cat", "/www/count").stdout.split()
    for seen in numbers, written:
        assert seen == [b"%d" % (number + 1) for number in range(len(seen))]
    assert len(written) >= len(numbers)


def fetch(node, address):
    """From the root zone, at the first try."""
    script = f"exec 3<>/dev/tcp/{address}/80; printf 'GET /count HTTP/1.0\\n\\n' >&3; cat <&3"
    return node.zonectl("node", "exec", "--", "bash", "-ec", script).stdout.split(b"\r\n\r\n")[1]
