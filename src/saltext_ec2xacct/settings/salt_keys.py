"""Salt's own keys that the driver reads too, redacts, or must not take for a slip."""

from saltext_ec2xacct.settings import kinds
from saltext_ec2xacct.settings.setting import Setting
from saltext_ec2xacct.settings.setting import section

SALT = section(
    "salt",
    Setting("driver", kinds.as_written("string"), "In a provider: `ec2`."),
    Setting("provider", kinds.as_written("string"), "In a profile: its provider's alias."),
    Setting(
        "extends",
        kinds.as_written("string"),
        "The provider, as `alias:ec2`, or the profile whose keys this one inherits.",
    ),
    Setting("requires", kinds.as_written(), "In a map entry: the hosts to create first."),
    Setting("grains", kinds.MAPPING, "The minion's grains.", default={}),
    Setting("use_fqdn", kinds.as_written(), "`True` appends `domain` to the minion's id."),
    Setting("domain", kinds.as_written(), "The domain for `use_fqdn`."),
    Setting("make_master", kinds.BOOLEAN, "Whether a master is installed too.", default=False),
    Setting("make_minion", kinds.BOOLEAN, "Whether a minion is installed.", default=True),
    Setting("master_finger", kinds.WORD, "The fingerprint by which the minion knows its master."),
    Setting(
        "master_sign_pub_file", kinds.TEXT, "The public key that checks the master's signature."
    ),
    Setting(
        "script_args",
        kinds.ARGUMENTS,
        "The deploy script's arguments.",
        default=[],
        secret="command",
    ),
    Setting(
        "script_env",
        kinds.ENVIRONMENT,
        "The deploy script's environment.",
        default={},
        secret="command",
    ),
    Setting(
        "inline_script",
        kinds.as_written(),
        "Commands to run on the host over SSH.",
        secret="command",
    ),
    Setting(
        "preflight_cmds",
        kinds.as_written(),
        "Commands to run over SSH before the deploy script.",
        secret="command",
    ),
    Setting(
        "file_map", kinds.MAPPING, "Files to upload over SSH, with the path of each on the host."
    ),
    Setting(
        "preseed_minion_keys", kinds.MAPPING, "The keys that a new master accepts from the start."
    ),
    Setting("key_filename", kinds.TEXT, "Read in the absence of `private_key`."),
    Setting("ssh_keyfile", kinds.as_written(), "Salt's other word for the private key."),
    Setting("smb_port", kinds.as_written(), "The SMB port of a Windows deploy."),
    Setting("password", kinds.as_written(), "The SSH password.", secret="login"),
    Setting("sudo_password", kinds.as_written(), "The password for `sudo`.", secret="login"),
    Setting(
        "priv_key",
        kinds.as_written(),
        "The minion's private key, which Salt otherwise makes.",
        secret="login",
    ),
    Setting("pub_key", kinds.as_written(), "Its public key."),
    Setting(
        "master_pem",
        kinds.as_written(),
        "A new master's private key, which Salt otherwise makes.",
        secret="login",
    ),
)

SECTIONS = {"salt": SALT}
