"""``ec2xacct.userdata``, and the profiles of hosts that something else launches."""

import base64
import re

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.config.cloud import alias_of
from saltext_ec2xacct.config.cloud import why_undefined
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.deploy import deploy_settings
from saltext_ec2xacct.deploy import host_script
from saltext_ec2xacct.deploy import user_data
from saltext_ec2xacct.ec2 import boot
from saltext_ec2xacct.ec2 import marks
from saltext_ec2xacct.ec2 import spec
from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure

_ANY_ID = "-i-" + "0" * 17


def claim_of(minion_id: str) -> tuple[str, str] | None:
    """Give the profile and the instance that a member's id claims, or None for any other id."""
    parts = re.fullmatch("(.+)-(i-(?:[0-9a-f]{17}|[0-9a-f]{8}))", minion_id)
    return (parts[1], parts[2]) if parts else None


def member_of(config: CloudConfig, profile: str) -> HostConfig:
    """Return a host of a profile, which must lead to one ec2 provider."""
    if profile not in config.opts["profiles"]:
        raise ConfigError(why_undefined(config, profile))
    host = host_configs.of_profile(config, profile, f"{profile}-INSTANCEID", {})
    alias = alias_of(host.vm["provider"])
    if len(config.opts["providers"].get(alias, ())) > 1:
        raise ConfigError(
            f"Profile '{profile}' names '{alias}', which stands for several providers. Give the "
            "ec2 one an alias of its own."
        )
    if host.provider is None:
        raise ConfigError(f"Profile '{profile}' is not of an ec2 provider.")
    return host


def user_data_of(config: CloudConfig, profile: str, warnings: list[str]) -> bytes:
    """Write the user data of a profile's members: its own, and the script that makes a minion."""
    host = member_of(config, profile)
    if not profile.isprintable() or "\\" in profile or not values.is_file_name(profile + _ANY_ID):
        raise ConfigError(f"{profile!r} cannot be the start of a minion's id. Rename the profile.")
    if host.minion_id != host.name:
        raise ConfigError(
            f"Profile '{profile}' sets the minion's id or domain, but only {host.name} can be "
            "enrolled. Remove id and append_domain from minion, and use_fqdn."
        )
    host.check_keys(warnings)
    settings = deploy_settings.parse_as("userdata", host, host.settings(warnings))
    config.refuse_if_strict(warnings)
    if not deploy_settings.auto_enrolls(host.profile, host.where):
        warnings.append(f"Profile '{profile}' lacks auto_enroll: True, so its keys stay pending.")
    script = host_script.for_group(settings, profile)
    return host_script.as_user_data(settings, script, user_data.of(host, True))


def _refuse_windows(host: HostConfig, warnings: list[str]) -> None:
    """Check the image, if the profile names one. The user data is of use even if AWS is not."""
    settings = host.settings()
    if not settings.as_written("image"):
        return
    settings.raw = {"size": "any"} | values.without_unset(settings.raw)
    try:
        lookups = Lookups(host.ours.account(host.region))
        image = boot.windows_image(lookups, spec.parse(settings, host.name, None))
    except Failure as error:
        warnings.append(f"The check that the image is not Windows is skipped: {error}")
        return
    if image:
        raise ConfigError(f"{host.where}: image {image} is Windows, and this script is for Linux.")


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    """Give the user data for a launch template, as text."""
    if args["profile"] is None:
        raise ConfigError("ec2xacct.userdata needs profile=NAME.")
    cloud.require_whole()
    profile = values.text(args["profile"], "profile")
    warnings: list[str] = []
    whole = user_data_of(cloud.config, profile, warnings)
    _refuse_windows(member_of(cloud.config, profile), warnings)
    if values.boolean(args["base64"], "base64"):
        whole = base64.b64encode(whole)
    try:
        text = whole.decode()
    except UnicodeDecodeError as error:
        reason = "fits only if gzipped" if whole.startswith(user_data.GZIP) else "is not UTF-8"
        raise ConfigError(f"The user data of '{profile}' {reason}. Add base64=True.") from error
    return {"userdata": text, "tags": {marks.PROFILE: profile}, "warnings": warnings}
