"""The keys of a host that say how it is made a minion."""

from saltext_ec2xacct.settings import kinds
from saltext_ec2xacct.settings.setting import Setting
from saltext_ec2xacct.settings.setting import section

#: The options of Salt's minion that a deploy without SSH reads.
_MINION_KEYS = (
    Setting("grains", kinds.MAPPING, "The minion's grains.", default={}),
    Setting("root_dir", kinds.TEXT, "The folder beneath which its paths lie.", default="/"),
    Setting("pki_dir", kinds.TEXT, "The folder of its keys.", default="/etc/salt/pki/minion"),
    Setting("hash_type", kinds.WORD, "The digest by which it takes fingerprints."),
    Setting("master_finger", kinds.WORD, "The fingerprint by which it knows its master."),
    Setting(
        "verify_master_pubkey_sign", kinds.BOOLEAN, "Whether it checks its master's signature."
    ),
)

DEPLOY = section(
    "host_or_main",
    Setting(
        "deploy", kinds.BOOLEAN, "Whether to install a minion.", default=True, login_option=True
    ),
    Setting(
        "deploy_method",
        kinds.choice("ssh", "userdata", "ssm"),
        "`ssh`, or `userdata` or `ssm` to [deploy without a login](deploy.md).",
        default="ssh",
    ),
    Setting(
        "deploy_timeout",
        kinds.NUMBER,
        "Without SSH: seconds to wait for the host's script, and then for the minion to answer.",
        default=900,
    ),
    Setting(
        "bootstrap_url",
        kinds.DOWNLOAD_URL,
        "Without SSH: the installer. To pin Salt's, name one release's URL.",
        default="https://github.com/saltstack/salt-bootstrap/releases/latest/download/bootstrap-salt.sh",
        default_doc="Salt's latest `bootstrap-salt.sh`",
    ),
    Setting(
        "bootstrap_sha256",
        kinds.SHA256,
        "Without SSH: the digest that pins the installer.",
        default="",
    ),
    Setting(
        "auto_enroll",
        kinds.BOOLEAN,
        "Whether [`ec2xacct.enroll`](deploy.md#an-autoscaling-group) may accept this profile's "
        "hosts. It counts only in a profile.",
        default=False,
        scope="host",
    ),
    Setting("script", kinds.WORD, "The deploy script.", default="bootstrap-salt"),
    Setting(
        "keysize",
        kinds.INTEGER,
        "The bits of the minion's key. Salt reads it too, so it cannot be in quotes.",
        default=4096,
        login_option=True,
    ),
    Setting("minion", kinds.MAPPING, "The minion's configuration.", default={}, keys=_MINION_KEYS),
)

SSH = section(
    "host_or_main",
    Setting(
        "private_key",
        kinds.TEXT,
        "The private key of `keyname`, with mode 0400 or 0600. `key_filename` is read in its "
        "absence.",
        default_doc="Required",
        scope="host",
    ),
    Setting(
        "ssh_interface",
        kinds.WORD,
        "The address to wait for and log in to: `public_ips` or `private_ips`. In an IPv6-only "
        "subnet, both mean the IPv6 address. Without an SSH deploy, a create stops waiting once "
        "the instance runs.",
        default="public_ips",
        scope="host",
    ),
    Setting(
        "salt_interface",
        kinds.WORD,
        "The address that Salt records as the host's, such as for a new master's minions.",
        default_doc="`ssh_interface`",
        scope="host",
    ),
    Setting(
        "ssh_username",
        kinds.WORDS,
        "Users to try, before `ec2-user`, `centos`, `ubuntu`, `admin`, `bitnami` and `root`.",
        default=[],
    ),
    Setting("ssh_port", kinds.INTEGER, "The SSH port.", default=22, login_option=True),
    Setting(
        "ssh_connect_timeout",
        kinds.NUMBER,
        "Seconds to wait for the port, and for the host keys that `known_hosts_file` needs.",
        default=900,
        login_option=True,
    ),
    Setting(
        "wait_for_passwd_timeout",
        kinds.INTEGER,
        "Seconds allowed for one login.",
        default=60,
        login_option=True,
    ),
    Setting(
        "wait_for_passwd_maxtries",
        kinds.INTEGER,
        "Logins to try for each user.",
        default=15,
        login_option=True,
    ),
    Setting(
        "console_host_keys",
        kinds.BOOLEAN,
        "Whether every SSH connection is checked against [the host keys on the instance's "
        "console](deploy.md#by-ssh).",
        default=True,
        login_option=True,
    ),
    Setting(
        "known_hosts_file",
        kinds.TEXT,
        "A file to which those keys are added. With it, a host that shows none is refused. Under "
        "`console_host_keys: False`, SSH checks against this file as it is.",
        login_option=True,
    ),
    Setting(
        "display_ssh_output",
        kinds.BOOLEAN,
        "Whether the deploy's output is shown.",
        default=True,
        login_option=True,
    ),
    Setting(
        "ssh_gateway",
        kinds.WORD,
        "A host to go through, as `host` or `host:port`. It needs `ssh_gateway_private_key` or "
        "`ssh_gateway_password`.",
        scope="host",
        off_if_false=True,
    ),
    Setting(
        "ssh_gateway_port", kinds.INTEGER, "The gateway's port.", default_doc="22", scope="host"
    ),
    Setting(
        "ssh_gateway_username",
        kinds.WORD,
        "The gateway's user.",
        default="root",
        scope="host",
        other_names=("ssh_gateway_user",),
    ),
    Setting(
        "ssh_gateway_private_key",
        kinds.TEXT,
        "The path of that user's private key.",
        scope="host",
        other_names=("ssh_gateway_key",),
    ),
    Setting(
        "ssh_gateway_password", kinds.TEXT, "That user's password.", scope="host", secret="login"
    ),
    Setting(
        "ssh_gateway_command",
        kinds.TEXT,
        "The command on the gateway that reaches the host.",
        default="nc -q0 %h %p",
        scope="host",
    ),
)

WINDOWS = section(
    "host_or_main",
    Setting(
        "win_installer",
        kinds.TEXT,
        "The path of the minion's installer. Setting it selects a Windows deploy.",
        login_option=True,
    ),
    Setting("win_username", kinds.TEXT, "The user.", default="Administrator", login_option=True),
    Setting(
        "win_password",
        kinds.TEXT,
        "The password. `auto` fetches it from EC2 and decrypts it with `private_key`, waiting for "
        "`ssh_connect_timeout` if that is set, or else 1200 s.",
        secret="login",
        login_option=True,
    ),
    Setting(
        "win_deploy_auth_retries",
        kinds.INTEGER,
        "Logins to try over SMB.",
        default=10,
        login_option=True,
    ),
    Setting(
        "win_deploy_auth_retry_delay",
        kinds.NUMBER,
        "The seconds between them.",
        default=1,
        login_option=True,
    ),
    Setting(
        "use_winrm",
        kinds.BOOLEAN,
        "Whether to log in with WinRM.",
        default=False,
        login_option=True,
    ),
    Setting("winrm_port", kinds.INTEGER, "WinRM's port.", default=5986, login_option=True),
    Setting(
        "winrm_verify_ssl",
        kinds.BOOLEAN,
        "Whether WinRM's certificate is checked.",
        default=True,
        login_option=True,
    ),
)

SECTIONS = {"deploy": DEPLOY, "ssh": SSH, "windows": WINDOWS}
