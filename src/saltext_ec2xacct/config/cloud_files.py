"""The salt-cloud configuration as a runner sees it, with what Salt would drop in silence."""

import copy
import functools
import os
import pathlib
from typing import Any

import salt.cloud
import salt.config
import salt.exceptions
import salt.loader
import salt.template

from saltext_ec2xacct import values
from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config import yaml_faults
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.config.cloud import cloud_config_beside
from saltext_ec2xacct.config.cloud import why_undefined
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.config.sources import Sources
from saltext_ec2xacct.errors import ConfigError

_MAP_FORM = "Under each profile, list names, or names with a mapping of their own settings."


class CloudFiles:
    def __init__(self, directory: pathlib.Path) -> None:
        self.directory = directory
        path = str(directory / "cloud")
        try:
            opts = cloud_config_beside(path)
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:  # A malformed entry can raise anything in Salt.
            sources = Sources(path)
            faults = sources.unreadable or malformed(sources)
            reason = " ".join(faults) or f"{type(error).__name__}: {error}"
            raise ConfigError(
                f"Salt cannot read the cloud configuration in {directory}. {reason}"
            ) from None
        opts["conf_file"] = path
        self.config = CloudConfig(opts)

    @functools.cached_property
    def complaints(self) -> list[str]:
        """Say why each file or profile is missing from ``config``, except for ``orphans``."""
        lost = [name for name in self._dropped if name not in self.orphans]
        return [*self.config.sources.unreadable, *(why_undefined(self.config, n) for n in lost)]

    @classmethod
    def beside(cls, master_opts: Document) -> "CloudFiles":
        return cls(cls.directory_of(master_opts))

    @staticmethod
    def directory_of(master_opts: Document) -> pathlib.Path:
        # With no master file in the -c directory, conf_file names the system's.
        folder = master_opts.get("config_dir")
        return pathlib.Path(folder or pathlib.Path(master_opts["conf_file"]).parent)

    def require_whole(self) -> None:
        if self.complaints:
            raise ConfigError(f"Correct the cloud configuration first. {' '.join(self.complaints)}")

    @property
    def written_providers(self) -> Document:
        return self.config.sources.providers.entries

    @property
    def written_profiles(self) -> Document:
        return self.config.sources.profiles.entries

    @property
    def _dropped(self) -> list[str]:
        return [name for name in self.written_profiles if name not in self.config.opts["profiles"]]

    @functools.cached_property
    def orphans(self) -> dict[str, str]:
        """Map each profile that Salt dropped for want of a provider to that provider."""
        sources, found = self.config.sources, {}
        for name in self._dropped:
            *_, (_, furthest) = sources.profile_lineage(name)
            if "extends" not in furthest and (provider := sources.provider_of(name)):
                found[name] = provider
        return found

    def with_providers(self, added: Document) -> CloudConfig:
        """Give the configuration as it will be once these providers exist."""
        opts = dict(self.config.opts)
        opts["providers"] = copy.deepcopy({**opts["providers"], **added})
        opts["profiles"] = salt.config.apply_vm_profiles_config(
            opts["providers"], copy.deepcopy(self.written_profiles)
        )
        return CloudConfig(opts)


def malformed(sources: Sources) -> list[str]:
    """Describe the entries on which Salt's reader crashes without naming them."""
    faults = [
        f"Provider '{alias}' has no settings. Indent them under it."
        for alias, entry in sources.providers.entries.items()
        if not isinstance(entry, dict | list)
    ]
    for name, entry in sources.profiles.entries.items():
        if not isinstance(entry, dict):
            faults.append(f"Profile '{name}' has no settings. Indent them under it.")
        elif not entry.get("provider") and ("provider" in entry or "extends" not in entry):
            faults.append(f"Profile '{name}' names no provider. Give it one.")
    return faults


def main_file(opts: Document) -> Document:
    """Read the main cloud file, which ``salt-cloud -p`` merges into each host."""
    main = Sources.of(opts).main.own
    return {key: value for key, value in main.items() if key not in ("providers", "profiles")}


def profile_hosts(config: CloudConfig) -> list[host_configs.HostConfig]:
    """Give one host for each ec2 profile, as ``salt-cloud -p`` would make it."""
    main = main_file(config.opts)
    return [
        host_configs.of_profile(config, name, "example", {}, main)
        for provider in config.providers.values()
        for name in provider.profiles
    ]


def names_in_other_drivers(config: CloudConfig) -> dict[str, str]:
    """Give ``alias:driver`` by name, for the hosts that the other drivers list."""
    providers = {
        alias: others
        for alias, drivers in config.opts["providers"].items()
        if (others := {driver: own for driver, own in drivers.items() if driver != DRIVER})
    }
    if not providers:
        return {}
    listing = salt.cloud.Cloud({**config.opts, "providers": providers}).map_providers_parallel()
    return names_in(listing)


def names_in(listing: Document) -> dict[str, str]:
    """Give ``alias:driver`` by name, for a listing of core's."""
    return {
        str(name): f"{alias}:{driver}"
        for alias, drivers in listing.items()
        for driver, nodes in drivers.items()
        for name in nodes
    }


def read_map(config: CloudConfig, value: object) -> dict[str, Any]:
    path = values.text(value, "map")
    # Core removes from its options any provider whose driver does not load.
    opts = {**config.opts, "map": path, "providers": {}}
    try:
        rendered = dict(salt.cloud.Map(opts).rendered_map)
    except salt.exceptions.SaltCloudNotFound:
        raise ConfigError(f"The map {path} does not exist.") from None
    except salt.exceptions.SaltCloudSystemExit as error:  # It names the entry.
        raise ConfigError(str(error)) from None
    except Exception as error:  # A malformed entry can raise anything in Salt.
        raise ConfigError(f"Salt cannot read the map {path}. {_MAP_FORM}") from error
    if not any(rendered.values()):
        raise ConfigError(why_no_hosts(config, path))
    return rendered


def why_no_hosts(config: CloudConfig, path: str) -> str:
    """Say why a map is empty. Core logs one that does not render, and goes on with no hosts."""
    opts = {**config.opts, "providers": {}}
    if os.path.isfile(path):
        text = pathlib.Path(path).read_text("utf-8", "replace")
        try:
            with (
                yaml_faults.rendering(f"The map {path} gives no hosts: it", text),
                yaml_faults.checking(),
            ):
                salt.template.compile_template(
                    path,
                    salt.loader.render(opts, {}),
                    opts.get("renderer", "jinja|yaml"),
                    opts.get("renderer_blacklist"),
                    opts.get("renderer_whitelist"),
                )
        except ConfigError as error:
            return str(error)
    return f"The map {path} gives no hosts. {_MAP_FORM}"
