"""What the metrics say of a zone's quotas."""

import re


def quotas_hit(node, zone):
    """Each call is a scrape, at which zoned looks at those that nothing else counts."""
    pattern = rf'^hedge_zone_quota_hits_total{{zone="{zone}".*quota="(\w+)"}} (\S+)'
    counts = re.findall(pattern, node.zonectl("metrics").stdout.decode(), re.MULTILINE)
    assert len(counts) == 11
    return {quota for quota, count in counts if float(count)}
