"""The configuration keys that the driver reads, and slips in writing them."""

import functools
from collections.abc import Iterable

from saltext_ec2xacct import spelling
from saltext_ec2xacct.ec2 import model
from saltext_ec2xacct.identity import transport
from saltext_ec2xacct.identity.settings import CONNECTION_KEYS
from saltext_ec2xacct.identity.settings import IDENTITY_KEYS
from saltext_ec2xacct.identity.slips import SOURCE_SYNONYMS

#: Harmless in a profile, where they have no effect.
PROVIDER_ONLY = (*CONNECTION_KEYS, "locations", "rename_on_destroy")
PROVIDER = (*IDENTITY_KEYS, *PROVIDER_ONLY, "enabled")

#: Read from the provider, the profile and the map entry; the later wins.
HOST = (
    *("location", "image", "image_owner", "size", "keyname", "private_key", "instance_id"),
    *("min_instance", "max_instance", "userdata", "userdata_file", "iam_profile", "reactor"),
    *("securitygroup", "securitygroupid", "securitygroupname", "subnetid", "subnetname"),
    *("availability_zone", "tenancy", "placementgroup", "ebs_optimized", "spot_config"),
    *("termination_protection", "del_root_vol_on_destroy", "del_all_vols_on_destroy"),
    *("network_interfaces", "tag", "default_tags", "launch_options", "ssm_document"),
    *("ssh_interface", "salt_interface", "ssh_gateway", "ssh_gateway_port"),
    *("ssh_gateway_username", "ssh_gateway_private_key", "ssh_gateway_password"),
    *("ssh_gateway_command", "auto_enroll"),
)

#: Like HOST, with the main cloud file beneath the provider.
HOST_OR_MAIN = (
    *("owner", "userdata_template", "block_device_mappings", "volumes", "ssh_username"),
    *("deploy", "display_ssh_output", "script", "keysize", "known_hosts_file", "ssh_port"),
    *("ssh_connect_timeout", "wait_for_passwd_timeout", "wait_for_passwd_maxtries"),
    *("wait_for_ip_timeout", "wait_for_ip_interval", "wait_for_ip_interval_multiplier"),
    *("wait_for_spot_timeout", "wait_for_spot_interval", "wait_for_spot_interval_multiplier"),
    *("wait_for_spot_max_failures", "win_installer", "win_username", "win_password"),
    *("win_deploy_auth_retries", "win_deploy_auth_retry_delay", "use_winrm", "winrm_port"),
    *("winrm_verify_ssl", "release_eips_on_destroy", "minion"),
    *("deploy_method", "deploy_timeout", "bootstrap_url", "bootstrap_sha256", "console_host_keys"),
)

MAIN = (
    *("update_cachedir", "diff_cache_events", "cache_event_strip_fields", "filter_events"),
    *("query.selection", "unique_names", "hard_map_everything", "ec2_concurrency"),
    "create_lock_timeout",
    "strict_keys",
)

#: Core's own, which only look like slips for ours.
_CORE = ("profile", "profiles", "provider", "ssh_keyfile", "key_filename", "smb_port", "password")

KNOWN = frozenset((*PROVIDER, *HOST, *HOST_OR_MAIN, *MAIN))


#: What EC2, boto3, Terraform, Ansible and Salt's SSH code call our keys.
OTHER_NAMES = {
    "location": ("region", "region_name", "aws_region"),
    "locations": ("regions",),
    "image": ("ami", "ami_id", "image_id"),
    "size": ("instance_type",),
    "keyname": ("key_pair",),
    "tag": ("tags",),
    "subnetid": ("subnet", "vpc_subnet_id"),
    "securitygroupid": ("vpc_security_group_ids", "security_group_ids"),
    "securitygroup": ("security_groups",),
    "iam_profile": ("iam_instance_profile", "instance_profile", "instance_profile_name"),
    "availability_zone": ("zone", "aws_zone"),
    "min_instance": ("min_count",),
    "max_instance": ("max_count",),
    "termination_protection": ("disable_api_termination",),
    "ssh_gateway_username": ("ssh_gateway_user",),
    "ssh_gateway_private_key": ("ssh_gateway_key",),
    **SOURCE_SYNONYMS,
    "role_session_name": ("session_name",),
    "role_duration": ("duration_seconds",),
    "endpoint": ("endpoint_url",),
}
_SYNONYMS = {other: ours for ours, others in OTHER_NAMES.items() for other in others}


def slips(keys: Iterable[object], *, in_provider: bool = False) -> dict[str, str]:
    """Map each key that is a slip for one of ours to that one. People's own keys resemble none."""
    found = {str(key): meant(key) for key in keys}
    if in_provider and "profile" in found:  # In a host it is Salt's, but here it can only be AWS's.
        found["profile"] = "aws_profile"
    return {key: ours for key, ours in found.items() if ours}


def meant(key: object) -> str | None:
    """Give the key that an unknown one is a slip for, if any."""
    return None if key in KNOWN or key in _CORE else _meant(str(key))


@functools.cache
def _meant(key: str) -> str | None:
    if synonym := spelling.unknown_keys([key], (), 1, _SYNONYMS)[key]:
        return synonym
    if (guess := spelling.unknown_keys([key], KNOWN)[key]) and spelling.is_slip(key, guess):
        return guess
    if key[:1].isupper() and key in model.shape_of("RunInstances").members:
        return f"launch_options: {key}"
    return None


@functools.cache
def node_fields() -> frozenset[str]:
    """List the fields of an instance as a listing or a cache event shows it."""
    members = transport.service_model("ec2").shape_for("Instance").members
    return frozenset(shape.serialization.get("name", name) for name, shape in members.items())
