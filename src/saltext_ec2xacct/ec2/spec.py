"""Reads a host's settings into what to launch. Makes no call."""

import codecs
import pathlib
from collections.abc import Callable
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct import values
from saltext_ec2xacct.ec2 import interfaces
from saltext_ec2xacct.ec2 import model
from saltext_ec2xacct.ec2 import tags
from saltext_ec2xacct.ec2 import volumes
from saltext_ec2xacct.ec2.query import Params
from saltext_ec2xacct.ec2.waiting import Pace
from saltext_ec2xacct.errors import ConfigError

_MOST_USER_DATA = 16 * 1024

#: Settings that are one parameter of RunInstances.
_PLAIN = {
    "size": "InstanceType",
    "keyname": "KeyName",
    "min_instance": "MinCount",
    "max_instance": "MaxCount",
    "subnetid": "SubnetId",
    "securitygroupid": "SecurityGroupIds",
    "securitygroup": "SecurityGroups",
    "ebs_optimized": "EbsOptimized",
    "termination_protection": "DisableApiTermination",
}
_PLACEMENT = {
    "availability_zone": "AvailabilityZone",
    "tenancy": "Tenancy",
    "placementgroup": "GroupName",
}
_SPOT_KEYS = ("spot_price", "type", "interruption_behavior", "tag")


@dataclass
class Settings:
    """A host's merged settings, read with errors that name the profile and the key."""

    where: str
    held: Mapping[str, Any]
    warn: Callable[[str], None]

    def at(self, key: str) -> str:
        return f"{self.where}: {key}"

    def get(self, key: str, kind: Callable[[Any, str], Any], default: Any = None) -> Any:
        value = self.held.get(key)
        return default if values.is_unset(value) else kind(value, self.at(key))

    def pace(self, prefix: str) -> Pace:
        return Pace(
            self.get(f"{prefix}_timeout", values.number, 600),
            self.get(f"{prefix}_interval", lambda value, where: values.number(value, where, 0.01)),
            max(1, self.get(f"{prefix}_interval_multiplier", values.number, 1)),
            self.get(f"{prefix}_max_failures", values.integer, 10),
        )


@dataclass
class Spec:
    where: str
    name: str
    #: The parameters of RunInstances that need no lookup.
    request: Params
    launch_options: Params
    adopt: str | None
    image: str | None
    image_owners: list[str]
    subnet_name: str | None
    group_names: list[str]
    delete_root: bool
    interfaces: list[interfaces.Interface]
    volumes: list[volumes.Volume]
    delete_volumes: bool
    default_tags: dict[str, str]
    tags: dict[str, str]
    device_tags: dict[str, dict[str, str]]
    spot_tags: dict[str, str] | None
    ssm_document: str | None
    address_pace: Pace
    spot_pace: Pace

    def option(self, name: str) -> Any:
        """A parameter of RunInstances, as far as it is known before any lookup."""
        return model.merged(self.request, self.launch_options).get(name)

    @property
    def spot(self) -> bool:
        return bool((self.option("InstanceMarketOptions") or {}).get("MarketType") == "spot")


def parse(settings: Settings, name: str, user_data: bytes | None) -> Spec:
    default_tags = settings.get("default_tags", tags.parse, {})
    own_tags = default_tags | settings.get("tag", tags.parse, {}) | {"Name": name}
    request = _plain_parameters(settings)
    mappings, device_tags = _block_devices(settings, name, default_tags)
    market, spot_tags = _spot(settings, name)
    extras = {
        "BlockDeviceMappings": mappings,
        "InstanceMarketOptions": market,
        "UserData": user_data or None,
    }
    spec = Spec(
        where=settings.where,
        name=name,
        request=request | values.without_unset(extras),
        launch_options=_launch_options(settings),
        adopt=settings.get("instance_id", values.word),
        image=settings.get("image", values.word),
        image_owners=settings.get("image_owner", _owners, []),
        subnet_name=settings.get("subnetname", values.text),
        group_names=settings.get("securitygroupname", values.words, []),
        delete_root=settings.get("del_root_vol_on_destroy", values.boolean, False),
        interfaces=interfaces.parse(
            settings.held.get("network_interfaces"),
            settings.at("network_interfaces"),
            settings.warn,
        ),
        volumes=volumes.parse(settings.held.get("volumes"), default_tags, settings.at("volumes")),
        delete_volumes=settings.get("del_all_vols_on_destroy", values.boolean, False),
        default_tags=default_tags,
        tags=tags.checked(own_tags, settings.at("tag")),
        device_tags=device_tags,
        spot_tags=spot_tags,
        ssm_document=settings.get("ssm_document", values.word),
        address_pace=settings.pace("wait_for_ip"),
        spot_pace=settings.pace("wait_for_spot"),
    )
    if not spec.adopt:
        _check_launch(spec)
    return spec


def _plain_parameters(settings: Settings) -> Params:
    held = values.without_unset(settings.held)
    request = {
        name: model.fit(held[key], model.shape_of("RunInstances", name), settings.at(key))
        for key, name in _PLAIN.items()
        if key in held
    }
    request.setdefault("MinCount", 1)
    request.setdefault("MaxCount", request["MinCount"])
    placement = {name: settings.get(key, values.word) for key, name in _PLACEMENT.items()}
    request["Placement"] = values.without_unset(placement)
    if profile := settings.get("iam_profile", values.word):
        request["IamInstanceProfile"] = {"Arn" if profile.startswith("arn:") else "Name": profile}
    return values.without_unset(request)


def _owners(value: Any, where: str) -> list[str]:
    return [
        values.account_id(item, where) if isinstance(item, int) else values.word(item, where)
        for item in values.listed(value)
    ]


def _block_devices(
    settings: Settings, name: str, default_tags: dict[str, str]
) -> tuple[list[Params], dict[str, dict[str, str]]]:
    shape = model.shape_of("RunInstances", "BlockDeviceMappings").member
    mappings, device_tags = [], {}
    for number, item in enumerate(values.listed(settings.held.get("block_device_mappings")), 1):
        where = f"{settings.at('block_device_mappings')}: item {number}"
        entry = dict(values.mapping(item, where))
        wanted = tags.parse(entry.pop("tag", None), f"{where}: tag")
        mapping = model.fit(entry, shape, where)
        if "DeviceName" not in mapping:
            raise ConfigError(f"{where} needs DeviceName, such as /dev/sdf.")
        if wanted and mapping.keys().isdisjoint(("VirtualName", "NoDevice")):
            device_tags[mapping["DeviceName"]] = {"Name": name} | wanted
            tags.checked(default_tags | {"Name": name} | wanted, f"{where}: tag")
        mappings.append(mapping)
    return mappings, device_tags


def _spot(settings: Settings, name: str) -> tuple[Params | None, dict[str, str] | None]:
    held = settings.get("spot_config", values.mapping)
    if held is None:
        return None, None
    spot = Settings(settings.at("spot_config"), held, settings.warn)
    for key in held.keys() - set(_SPOT_KEYS):
        settings.warn(f"{spot.where}: {key!r} is ignored. It takes: {', '.join(_SPOT_KEYS)}.")
    kind = values.choice(
        held.get("type") or "one-time", spot.at("type"), ("one-time", "persistent")
    )
    # EC2 pairs a persistent request with stop or hibernate, and a one-time one with the others.
    behaviours: tuple[str, ...]
    behaviours = ("stop", "hibernate") if kind == "persistent" else ("terminate", "hibernate")
    if held.get("interruption_behavior") == "stop" and not held.get("type"):
        kind, behaviours = "persistent", ("stop",)
    options = {
        "SpotInstanceType": kind,
        "InstanceInterruptionBehavior": values.choice(
            held.get("interruption_behavior") or behaviours[0],
            f"{spot.at('interruption_behavior')} of a {kind} request",
            behaviours,
        ),
    }
    if spot.get("spot_price", values.number) is not None:
        options["MaxPrice"] = spot.get("spot_price", values.word)
    wanted = spot.get("tag", tags.parse)
    spot_tags = tags.checked({"Name": name} | wanted, spot.at("tag")) if wanted else None
    return {"MarketType": "spot", "SpotOptions": options}, spot_tags


def _launch_options(settings: Settings) -> Params:
    shape = model.shape_of("RunInstances")
    options: Params = settings.get(
        "launch_options", lambda value, where: model.fit(value, shape, where), {}
    )
    where = settings.at("launch_options")
    for name in ("ClientToken", "DryRun"):
        if name in options:
            raise ConfigError(f"{where}: the driver sets {name} itself. Remove it.")
    for specification in options.get("TagSpecifications", ()):
        listed = specification.get("Tags", ())
        if "ResourceType" not in specification or not all("Key" in tag for tag in listed):
            raise ConfigError(f"{where}: TagSpecifications need ResourceType, and Tags need Key.")
    model.check("RunInstances", {"MinCount": 1, "MaxCount": 1, **options}, where)
    return options


def _check_launch(spec: Spec) -> None:
    if not spec.option("LaunchTemplate"):
        if not spec.image and not spec.option("ImageId"):
            raise ConfigError(f"{spec.where} needs image.")
        if not spec.option("InstanceType"):
            raise ConfigError(f"{spec.where} needs size.")
    if not 1 <= spec.option("MinCount") <= spec.option("MaxCount"):
        raise ConfigError(f"{spec.where}: min_instance must be from 1 to max_instance.")
    user_data = spec.option("UserData") or b""
    size = len(user_data.encode() if isinstance(user_data, str) else user_data)
    if size > _MOST_USER_DATA:
        raise ConfigError(
            f"{spec.where}: userdata has {size} bytes, and EC2 allows {_MOST_USER_DATA}. "
            "Shorten it, or give a gzipped userdata_file."
        )
    if spec.spot and spec.option("DisableApiTermination"):
        raise ConfigError(f"{spec.where}: spot_config cannot have termination_protection.")
    if spec.spot and "Tenancy" in spec.request.get("Placement", ()):
        raise ConfigError(f"{spec.where}: spot_config cannot have tenancy.")
    if spec.interfaces and "NetworkInterfaces" in spec.launch_options:
        raise ConfigError(
            f"{spec.where} has both network_interfaces and launch_options: NetworkInterfaces. "
            "Keep one."
        )


def user_data_source(settings: Settings) -> str | bytes | None:
    """Text, however an editor saved it, or the bytes of a file that is not text."""
    path = settings.get("userdata_file", values.text)
    if path is None:
        inline: str | None = settings.get("userdata", values.text)
        return inline
    try:
        content = pathlib.Path(path).read_bytes()
    except OSError as error:
        raise ConfigError(
            f"{settings.at('userdata_file')}: cannot read {path}: {error.strerror}."
        ) from None
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        return content
