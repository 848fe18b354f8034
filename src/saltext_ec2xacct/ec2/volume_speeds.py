"""Works out whether a change of type would slow a volume."""

from saltext_ec2xacct.ec2 import query

#: What ModifyVolume gives a volume of a new type, unless it is told otherwise.
_DEFAULT_IOPS, _DEFAULT_THROUGHPUT = 3000, 125


def slowdown(current: query.Params, wanted: query.Params) -> str:
    """Warn of each speed that ``wanted`` leaves to a default which is below the volume's own."""
    kind, size, iops = current["VolumeType"], current["Size"], current["Iops"]
    new_kind = str(wanted.get("VolumeType", kind))
    if new_kind == kind:
        return ""
    losses = {}
    if kind == "gp2":
        iops = min(3 * size, 16000)
    if new_kind.startswith(("gp3", "io")) and "Iops" not in wanted and (iops or 0) > _DEFAULT_IOPS:
        losses["iops"] = f"{iops} to {_DEFAULT_IOPS} IOPS"
    # A volume that has a throughput of its own keeps it.
    if new_kind.startswith("gp3") and "Throughput" not in wanted and not current["Throughput"]:
        most = _most_throughput(kind, size, iops or 0)
        if most > _DEFAULT_THROUGHPUT:
            losses["throughput"] = f"{most} to {_DEFAULT_THROUGHPUT} MiB/s"
    if not losses:
        return ""
    return (
        f"The defaults of {new_kind} slow it from {' and from '.join(losses.values())}. "
        f"To keep its speed, state {' and '.join(losses)}."
    )


def _most_throughput(kind: str, size: int, iops: int) -> int:
    """Give the MiB/s of a type whose throughput follows from its size or its IOPS."""
    if kind == "gp2":  # A smaller one's 128 is as good as the default.
        return 250 if size > 170 else _DEFAULT_THROUGHPUT
    if kind in ("st1", "sc1"):
        per_tib, ceiling = (250, 500) if kind == "st1" else (80, 250)
        return min(per_tib * size // 1024, ceiling)
    return min(iops // 4, 500) if kind.startswith("io") else 0  # Some instances allow more.
