"""The keys of the main cloud file, which hold for every provider."""

from saltext_ec2xacct.settings import kinds
from saltext_ec2xacct.settings.setting import Setting
from saltext_ec2xacct.settings.setting import section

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
