"""Looks the declared settings up, by name or by what is true of them."""

from collections.abc import Callable
from collections.abc import Mapping
from typing import Any

from saltext_ec2xacct.settings import deploy_keys
from saltext_ec2xacct.settings import launch_keys
from saltext_ec2xacct.settings import main_keys
from saltext_ec2xacct.settings import provider_keys
from saltext_ec2xacct.settings import roll_keys
from saltext_ec2xacct.settings import salt_keys
from saltext_ec2xacct.settings.setting import Declared
from saltext_ec2xacct.settings.setting import Scope
from saltext_ec2xacct.settings.setting import Setting

#: Each is one table of the manual.
SECTIONS: Mapping[str, Declared] = {
    **provider_keys.SECTIONS,
    **launch_keys.SECTIONS,
    **deploy_keys.SECTIONS,
    **roll_keys.SECTIONS,
    **main_keys.SECTIONS,
    **salt_keys.SECTIONS,
}
SETTINGS: Declared = {name: found[name] for found in SECTIONS.values() for name in found}


def names(test: Callable[[Setting], object]) -> tuple[str, ...]:
    """Name the settings of which something is true."""
    return tuple(name for name, setting in SETTINGS.items() if test(setting))


def in_scope(*scopes: Scope) -> tuple[str, ...]:
    return names(lambda setting: setting.scope in scopes)


def within(name: str) -> Declared:
    """Give the keys within a setting, such as those of each item of ``volumes``."""
    return {key.name: key for key in SETTINGS[name].keys}


def read(written: Mapping[Any, Any], name: str, where: str) -> Any:
    """Read a setting from what is written at ``where``, such as a provider."""
    return SETTINGS[name].read(written.get(name), f"{where}: {name}")
