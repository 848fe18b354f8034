"""The sizes, subnets and markets that a launch may use, and the order in which it tries them."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from saltext_ec2xacct import values
from saltext_ec2xacct.ec2 import request
from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.ec2.request import Request
from saltext_ec2xacct.ec2.spec import Spec
from saltext_ec2xacct.errors import AwsError

#: The refusals after which spot capacity may still come.
NO_SPOT_YET = ("InsufficientInstanceCapacity", "SpotMaxPriceTooLow", "UnfulfillableCapacity")
#: Beside the image, these can decide whether EC2 has room. Hosts that agree in them share refusals.
_TERMS = (
    "BlockDeviceMappings",
    "CapacityReservationSpecification",
    "ImageId",
    "InstanceMarketOptions",
    "LaunchTemplate",
    "MinCount",
    "Placement",
)


@dataclass(frozen=True)
class Choice:
    """One way to launch a host. A field is empty where the settings leave it to EC2."""

    size: str = ""
    subnet: str = ""
    zone: str = ""
    #: ``spot`` or ``on-demand``.
    market: str = ""

    @property
    def place(self) -> str:
        """Where it launches. EC2 knows a client token only in the zone that it was sent to."""
        return self.subnet or self.zone

    def applied_to(self, spec: Spec) -> Spec:
        """Give the settings with this as their only choice."""
        chosen = values.without_unset({"InstanceType": self.size, "SubnetId": self.subnet})
        spec = dataclasses.replace(
            spec,
            request=spec.request | chosen,
            sizes=values.listed(self.size),
            subnet_ids=values.listed(self.subnet),
            subnet_names=[],
            on_demand_fallback=False,
        )
        if spec.spot and self.market != "spot":
            spec.request.pop("InstanceMarketOptions", None)
            spec.launch_options = spec.launch_options.copy()
            spec.launch_options.pop("InstanceMarketOptions", None)
            spec.spot_tags = None
        return spec

    def row(self) -> dict[str, str]:
        """Give it as results and events show it."""
        return values.without_unset(dataclasses.asdict(self))

    def __str__(self) -> str:
        place = f"{self.subnet} ({self.zone})" if self.subnet and self.zone else self.place
        return " ".join(filter(None, (self.market, self.size, place and f"in {place}")))


def of(spec: Spec, lookups: Lookups) -> list[Choice]:
    """List the choices by preference: spot before on-demand, and each size in every subnet."""
    markets = ["spot"] if spec.spot else []
    markets += ["on-demand"] if spec.on_demand_fallback or not spec.spot else []
    subnets = request.subnets(spec, lookups) or {"": spec.zone}
    return [
        Choice(size, subnet, zone or "", market)
        for market in markets
        for size in spec.sizes or [""]
        for subnet, zone in subnets.items()
    ]


def by_subnet(spec: Spec, lookups: Lookups) -> dict[str, Request]:
    """Resolve the first choice in each subnet, since each can have its own VPC and groups."""
    first: dict[str, Choice] = {}
    for choice in of(spec, lookups):
        first.setdefault(choice.subnet, choice)
    return {subnet: request.resolve(first[subnet].applied_to(spec), lookups) for subnet in first}


def each_value(listed: list[Choice]) -> list[Choice]:
    """Pick the first choice to have each size, each subnet and each market."""
    first: dict[tuple[str, str], Choice] = {}
    for choice in listed:
        for item in dataclasses.asdict(choice).items():
            first.setdefault(item, choice)
    return list(dict.fromkeys(first.values()))


def _pools(choice: Choice) -> dict[str, tuple[str, ...]]:
    """Give all that a choice draws on, by the names that ``errors.SHORTAGES`` has for them."""
    zone = choice.zone or choice.subnet
    return {
        "capacity": ("capacity", choice.size, zone, choice.market),
        "quota": ("quota", choice.size, choice.market),
        "subnet": ("subnet", choice.subnet),
        "zone": ("zone", zone),
    }


class Exhausted(AwsError):
    """EC2 has refused every choice."""


class Tries:
    """One host's way through its choices."""

    def __init__(self, spec: Spec, lookups: Lookups) -> None:
        self.choices = of(spec, lookups)
        self._spec, self._lookups = spec, lookups
        self._terms = (spec.image, *map(spec.option, _TERMS))
        self._refusals: dict[Choice, AwsError] = {}

    @property
    def several(self) -> bool:
        return len(self.choices) > 1

    def best(self) -> Choice | None:
        """Give the next choice. One that was just refused to another host comes last."""
        empty = {_pools(one)[str(error.shortage)] for one, error in self._refusals.items()}
        left = (one for one in self.choices if empty.isdisjoint(_pools(one).values()))
        return min(left, key=self._was_just_refused, default=None)

    def nearest(self, earlier: Choice) -> Choice | None:
        """Give the choice that is most like an earlier run's, if any is in the same place."""
        return min(
            (one for one in self.choices if one.place == earlier.place),
            key=lambda one: (one.size != earlier.size, one.market != earlier.market),
            default=None,
        )

    def round(self, first: Choice | None) -> Iterator[Choice]:
        """Yield choices until each is ruled out. The caller tells ``refused`` of each in turn."""
        self._refusals.clear()
        choice = first or self.best()
        while choice:
            yield choice
            choice = self.best()

    def refused(self, choice: Choice, error: AwsError) -> None:
        self._refusals[choice] = error
        self._lookups.shortages.note((self._terms, _pools(choice)[str(error.shortage)]))

    def _was_just_refused(self, choice: Choice) -> bool:
        shortages = self._lookups.shortages
        return any(shortages.has((self._terms, pool)) for pool in _pools(choice).values())

    def failure(self) -> AwsError:
        """Word the end of a round."""
        *_, last = self._refusals.values()
        if not self.several:
            return last
        refusals = "; ".join(f"{one}: {error.code}" for one, error in self._refusals.items())
        return Exhausted(
            f"EC2 refused every choice: {refusals}. Try again later, or list more sizes or "
            f"subnets. The last refusal: {last}",
            last.code,
        )

    def is_worth_a_wait(self, error: AwsError) -> bool:
        """Tell whether to go round again, as a host that can only be spot does."""
        spot_only = self._spec.spot and not self._spec.on_demand_fallback
        passing = any(refusal.code.endswith(NO_SPOT_YET) for refusal in self._refusals.values())
        return isinstance(error, Exhausted) and spot_only and passing
