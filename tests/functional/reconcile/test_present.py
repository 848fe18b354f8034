"""The state ec2xacct.present, run by salt-call."""

from tests.support.applying import described
from tests.support.fleet import PROD
from tests.support.launching import only_prod
from tests.support.launching import tags_of


def present(fleet, *options, **arguments):
    listed = [{key: value} for key, value in ({"profile": "prod-web"} | arguments).items()]
    fleet.salt.write("../states/hosts.sls", {"web1": {"ec2xacct.present": listed}})
    fleet.aws.clear_trail()
    result = fleet.salt.call("state.sls", "hosts", *options)
    (state,) = result.json["local"].values()
    assert result.returncode == (state["result"] is False), result.output
    return state


def test_it_creates_updates_and_then_leaves_alone(fleet):
    ec2 = only_prod(fleet)

    state = present(fleet, "test=True")
    assert (state["result"], fleet.writes()) == (None, [])
    assert state["changes"]["instance"]["new"]["account_id"] == PROD

    state = present(fleet)
    assert state["result"] is True
    assert state["changes"]["instance"]["new"]["id"] == described(ec2)["InstanceId"]

    changed = {"tag": {"team": "shop"}, "size": "t3.large"}
    state = present(fleet, **changed)
    assert state["changes"] == {"tag team": {"old": None, "new": "shop"}}
    assert "size from t3.micro to t3.large needs allow_stop: True" in state["warnings"][0]
    assert tags_of(described(ec2))["team"] == "shop"

    fleet.aws.fail("StopInstances", times=1)
    state = present(fleet, **changed | {"tag": {"team": "ops"}}, allow_stop=True)
    assert (state["result"], [*state["changes"]]) == (False, ["tag team"])

    state = present(fleet)
    assert (state["result"], state["changes"], fleet.writes()) == (True, {}, [])
    assert state["comment"] == "web1 is as configured."
