"""Says from the records alone which key belongs under a minion id, on any master."""

from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.master.store import Reader


def standing(records: Reader, minion_id: str) -> list[Record]:
    """Give the hosts whose key is due under this id. If their keys differ, none can be chosen.

    A launch that EC2 has not answered has no minion, and a host that has ended stays on record
    until it is pruned, though its successor has retired its key.
    """
    claims = [r for r in records.of_minion(minion_id) if r.ours and r.instance_id]
    retired = [key for record in claims for key in record.retired_keys]
    return [
        record
        for record in claims
        if record.public_key and not any(record.holds(k.minion_id, k.public_key) for k in retired)
    ]
