"""Reads ``spot_config``."""

from typing import NamedTuple

from saltext_ec2xacct import spelling
from saltext_ec2xacct import values
from saltext_ec2xacct.ec2 import tags
from saltext_ec2xacct.ec2.query import Params
from saltext_ec2xacct.ec2.settings import Settings
from saltext_ec2xacct.settings import table

#: What each type of request may do when it is interrupted. The first is the default.
_BEHAVIOURS = {"one-time": ("terminate",), "persistent": ("stop", "hibernate")}


class Spot(NamedTuple):
    #: The launch's InstanceMarketOptions.
    market: Params | None = None
    #: The tags of its spot request.
    tags: dict[str, str] | None = None
    on_demand_fallback: bool = False


def parse(settings: Settings, name: str, hibernates: bool) -> Spot:
    config = settings["spot_config"]
    if config is None:
        if settings.raw.get("spot_config") == {}:
            message = (
                f"{settings.at('spot_config')} is empty, so the instance is on demand. For spot "
                "without a price, write type: one-time in it."
            )
            settings.warn(spelling.KeyWarning(message))
        return Spot()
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
    market = {"MarketType": "spot", "SpotOptions": options}
    return Spot(market, spot_tags, spot["on_demand_fallback"])
