"""Reads ``spot_config``."""

from saltext_ec2xacct import spelling
from saltext_ec2xacct import values
from saltext_ec2xacct.ec2 import tags
from saltext_ec2xacct.ec2.query import Params
from saltext_ec2xacct.ec2.settings import Settings
from saltext_ec2xacct.settings import table

#: What each type of request may do when it is interrupted. The first is the default.
_BEHAVIOURS = {"one-time": ("terminate",), "persistent": ("stop", "hibernate")}


def parse(
    settings: Settings, name: str, hibernates: bool
) -> tuple[Params | None, dict[str, str] | None]:
    """Give the launch's InstanceMarketOptions, and the tags of its spot request."""
    config = settings["spot_config"]
    if config is None:
        if settings.raw.get("spot_config") == {}:
            message = (
                f"{settings.at('spot_config')} is empty, so the instance is on demand. For spot "
                "without a price, write type: one-time in it."
            )
            settings.warn(spelling.KeyWarning(message))
        return None, None
    spot = Settings(settings.at("spot_config"), config, settings.warn, table.within("spot_config"))
    for warning in spelling.ignored(spot.where, spelling.unknown_keys(config, spot.declared, 0.6)):
        settings.warn(warning)
    behaviour = spot["interruption_behavior"] or ("hibernate" if hibernates else None)
    usual = "persistent" if behaviour in _BEHAVIOURS["persistent"] else "one-time"
    kind = spot["type"] or usual
    options = {
        "SpotInstanceType": kind,
        "InstanceInterruptionBehavior": values.choice(
            behaviour or _BEHAVIOURS[kind][0],
            f"{spot.at('interruption_behavior')} of a {kind} request",
            _BEHAVIOURS[kind],
        ),
    }
    if price := spot["spot_price"]:
        options["MaxPrice"] = price
    wanted = spot["tag"]
    spot_tags = tags.checked({"Name": name} | wanted, spot.at("tag")) if wanted else None
    return {"MarketType": "spot", "SpotOptions": options}, spot_tags
