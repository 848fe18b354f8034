"""The keys of the main cloud file, which hold for every provider."""

from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.settings import kinds
from saltext_ec2xacct.settings.setting import Setting
from saltext_ec2xacct.settings.setting import section

_RECORDS_KEYS = (
    Setting("bucket", kinds.BUCKET, "The bucket's name.", default_doc="Required"),
    Setting("prefix", kinds.KEY_PREFIX, "The folder in it, such as `prod/`.", default=""),
    Setting(
        "provider",
        kinds.WORD,
        "The provider whose credentials, role and region reach the bucket. It may have "
        "`enabled: False`.",
        default_doc="Required",
    ),
    Setting(
        "account_id",
        kinds.Kind(values.account_id, kinds.WORD.schema),
        "The account that must own the bucket.",
        default_doc="The provider's",
    ),
)


def _records(value: object, where: str) -> dict[str, object]:
    """Read ``ec2_records``. A stray key is an error, since it could mean another store."""
    written, names = values.mapping(value, where), [key.name for key in _RECORDS_KEYS]
    for key, item in written.items():
        if key not in names:
            raise ConfigError(f"{where} has no key {key!r}. It takes: {', '.join(names)}.")
        values.refuse_link(item, f"{where}: {key}")
    found = {k.name: k.read(written.get(k.name), f"{where}: {k.name}") for k in _RECORDS_KEYS}
    if lacking := [key for key in ("bucket", "provider") if not found[key]]:
        raise ConfigError(f"{where} needs {' and '.join(lacking)}.")
    return found


MAIN = section(
    "main",
    Setting(
        "strict_keys",
        kinds.BOOLEAN,
        "Makes every warning about a key that has no effect an error. One in an enabled provider "
        "stops every command.",
        default=False,
    ),
    Setting(
        "unique_names",
        kinds.BOOLEAN,
        "`False` lets providers [share a name](safety.md#the-right-instance).",
        default=True,
    ),
    Setting(
        "hard_map_everything",
        kinds.BOOLEAN,
        "Lets [`--hard`](safety.md#hard-maps) destroy every unmapped instance in every enabled "
        "provider.",
        default=False,
    ),
    Setting(
        "ec2_concurrency",
        kinds.integer(1, 256),
        "How many accounts and regions are asked at once, from 1 to 256. Throttling lowers it.",
        default=64,
    ),
    Setting(
        "ec2_records_dir",
        kinds.TEXT,
        "The folder of the [records](records.md).",
        default_doc="`ec2xacct` beside the minion keys",
    ),
    Setting(
        "ec2_records",
        kinds.Kind(_records, kinds.MAPPING.schema),
        "Keeps the records in S3, for [several masters](masters.md).",
        keys=_RECORDS_KEYS,
    ),
    Setting(
        "create_lock_timeout",
        kinds.NUMBER,
        "Seconds to wait for another command that is creating the same name.",
        default=1800,
    ),
    Setting(
        "owner",
        kinds.COMMA_WORDS,
        "Whose images `--list-images` shows. A provider can set it too.",
        default=["amazon"],
        scope="provider_or_main",
    ),
    Setting("query.selection", kinds.COMMA_WORDS, "The fields that `-S` shows.", default=[]),
    Setting(
        "update_cachedir",
        kinds.BOOLEAN,
        "Keeps [the node cache](events.md#the-node-cache).",
        default=False,
    ),
    Setting(
        "diff_cache_events",
        kinds.BOOLEAN,
        "Fires an event when a node in that cache comes, changes or goes.",
        default=False,
    ),
    Setting(
        "cache_event_strip_fields",
        kinds.COMMA_WORDS,
        "The fields that those events leave out.",
        default=[],
    ),
    Setting(
        "filter_events",
        kinds.EVENT_FILTERS,
        "Chooses [the fields of events](events.md#creating).",
        default={},
    ),
)

SECTIONS = {"main": MAIN}
