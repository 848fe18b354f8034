"""The keys of a provider: who the driver is, and how it reaches AWS."""

from saltext_ec2xacct.settings import kinds
from saltext_ec2xacct.settings.setting import Setting
from saltext_ec2xacct.settings.setting import section

SOURCE = section(
    "identity",
    Setting(
        "id",
        kinds.WORD,
        "An access key's id, or `use-instance-role-credentials`.",
        other_names=("aws_access_key_id", "aws_access_key", "access_key_id", "access_key", "keyid"),
        secret="account",
    ),
    Setting(
        "key",
        kinds.WORD,
        "Its secret, or `use-instance-role-credentials`.",
        other_names=("aws_secret_access_key", "aws_secret_key", "secret_access_key", "secret_key"),
        secret="account",
    ),
    Setting(
        "token",
        kinds.WORD,
        "The session token of temporary keys.",
        other_names=("aws_session_token", "session_token", "security_token"),
        secret="account",
    ),
    Setting(
        "aws_profile",
        kinds.WORD,
        "A profile of the AWS files, in place of keys.",
        other_names=("profile_name",),
    ),
)

ROLE = section(
    "identity",
    Setting(
        "role_arn",
        kinds.as_written("string", "array", "object"),
        "The role to assume, or [a list of roles](identity.md#roles) to assume in turn.",
        off_if_false=True,
    ),
)

ROLE_OPTIONS = section(
    "identity",
    Setting(
        "external_id",
        kinds.sts_name(1224, "_+=,.@:/-"),
        "The external id that the role asks for. Quote it: YAML changes a value such as `0123`.",
        secret="account",
        of_one_account=True,
    ),
    Setting(
        "role_session_name",
        kinds.sts_name(64),
        "2 to 64 letters, digits or `_+=,.@-`.",
        default_doc="This machine's Salt id",
        other_names=("session_name",),
    ),
    Setting(
        "role_duration",
        kinds.SESSION_SECONDS,
        "Seconds, from 900 to the role's maximum. At most 3600 after the first hop, or when AWS "
        "counts the source as a role.",
        default=3600,
        other_names=("duration_seconds",),
        of_one_account=True,
    ),
    Setting(
        "source_identity",
        kinds.sts_name(256),
        "Who is behind the session. It lasts for the rest of the chain, so this role and each "
        "later one must allow `sts:SetSourceIdentity`.",
    ),
    Setting(
        "role_tags",
        kinds.SESSION_TAGS,
        "A mapping of session tags. The role must allow `sts:TagSession`.",
        default=(),
    ),
    Setting(
        "role_policy",
        kinds.SESSION_POLICY,
        "A policy that narrows the session, as a mapping or JSON text. At most 2048 characters "
        "once compacted.",
        of_one_account=True,
    ),
    Setting(
        "sts_region",
        kinds.REGION,
        "Where STS is asked for this hop.",
        default_doc="The provider's region",
    ),
)

GUARD = section(
    "identity",
    Setting(
        "allowed_account_ids",
        kinds.ACCOUNT_IDS,
        "The only accounts that the provider [may reach](identity.md#the-account-guard).",
        default=[],
    ),
    Setting(
        "forbidden_account_ids", kinds.ACCOUNT_IDS, "Accounts that it must not reach.", default=[]
    ),
)

PROVIDER = section(
    "provider",
    Setting(
        "enabled",
        kinds.BOOLEAN,
        "`False` leaves the provider out of every command.",
        default=True,
        directs_calls=True,
        of_one_account=True,
    ),
    Setting(
        "locations",
        kinds.REGIONS,
        "More regions to search: a list, or text with commas.",
        default=[],
        other_names=("regions",),
        directs_calls=True,
    ),
    Setting(
        "rename_on_destroy",
        kinds.BOOLEAN,
        "Renames a destroyed instance to `<name>-DEL<32 hex digits>`.",
        default=True,
    ),
)

CONNECTION = section(
    "provider",
    Setting(
        "endpoint",
        kinds.WORD,
        "EC2's address, as `host[:port][/path]` for HTTPS or as a URL. It beats `service_url`.",
        other_names=("endpoint_url",),
        directs_calls=True,
    ),
    Setting(
        "service_url",
        kinds.DOMAIN,
        "The domain in `https://<service>.<region>.<domain>`, for EC2, SSM and STS.",
        default_doc="botocore's",
        directs_calls=True,
    ),
    Setting(
        "aws_api_version",
        kinds.WORD,
        "EC2's API version. Calls that tag as they create, launches included, use botocore's.",
        default_doc="botocore's",
    ),
    Setting("ec2_api_version", kinds.WORD, "Read in the absence of `aws_api_version`."),
    Setting(
        "aws_connect_timeout", kinds.number(0.01), "Seconds to wait for a connection.", default=2
    ),
    Setting("aws_read_timeout", kinds.number(0.01), "Seconds to wait for a reply.", default=15),
)

SECTIONS = {
    "source": SOURCE,
    "role": ROLE,
    "role options": ROLE_OPTIONS,
    "guard": GUARD,
    "provider": PROVIDER,
    "connection": CONNECTION,
}
