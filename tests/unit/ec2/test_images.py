"""Which image a name means. No outsider can decide that."""

import pytest

from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.functions import catalogue
from tests.support import applying
from tests.support.fleet import PROD
from tests.support.launching import launch
from tests.support.launching import refusal
from tests.support.launching import sent

STRANGER, PARTNER = "099720109477", "555555555555"
EARLIER, LATER = "2024-01-01T00:00:00.000Z", "2026-01-01T00:00:00.000Z"


def find(account, name, *owners):
    return Lookups(account).image_id(name, list(owners), "image")


@pytest.mark.parametrize("owner", [PROD, "amazon"])
def test_own_and_amazons_images_beat_newer_ones_of_outsiders(fleet, account, caplog, owner):
    aws = fleet.aws
    aws.habits.page_size = 1
    aws.add_image("base-1", "amazon", created=EARLIER)
    wanted = aws.add_image("base-2", owner)
    aws.add_image("base-3", STRANGER, public=True, created=LATER)
    aws.add_image("base-4", PARTNER, shared_with=[PROD], created=LATER)
    aws.add_image("base-5", "aws-marketplace", created=LATER)

    assert find(account, "base-*") == wanted
    assert all("MaxResults" in call.params for call in aws.calls("DescribeImages"))
    assert "image_owner" not in caplog.text


def test_an_outsiders_image_is_refused_until_image_owner_names_it(fleet, account):
    shared = fleet.aws.add_image("golden", PARTNER, shared_with=[PROD])
    assert f"image_owner: '{PARTNER}'" in refusal(fleet, image="golden")

    copy = fleet.aws.add_image("golden", "aws-marketplace", created=LATER)
    with pytest.raises(ConfigError, match=f"{PARTNER}, 679593333241.*image_owner"):
        find(account, "golden")
    assert (find(account, "golden", PARTNER), find(account, "golden", "aws-marketplace")) == (
        shared,
        copy,
    )


def test_a_host_that_has_an_outsiders_image_stays_as_configured(fleet, ec2):
    fleet.aws.add_image("golden", PARTNER, shared_with=[PROD])
    launch(fleet, image="golden", image_owner=PARTNER)
    fleet.profile("prod-web", image_owner=None)

    assert applying.statuses(applying.plan(fleet)) == {"web1": "as_configured"}


def test_a_deprecated_image_is_found_but_comes_last(fleet, account):
    deprecated = fleet.aws.add_image("base-2", created=LATER, deprecated=True)
    current = fleet.aws.add_image("base-1")

    assert (find(account, "base-2"), find(account, "base-*")) == (deprecated, current)


def test_a_strangers_image_needs_image_owner(fleet, ec2):
    wanted = fleet.aws.add_image("ubuntu-24", STRANGER, public=True)
    message = refusal(fleet, image="ubuntu-*")
    for part in ("'prod-web'", "own images", "Amazon", "image_owner"):
        assert part in message

    fleet.aws.add_image("ubuntu-26", "amazon", created=LATER)
    fleet.provider("prod", image_owner=[STRANGER, int(PARTNER)])
    assert launch(fleet)["ImageId"] == wanted


def test_owner_all_lists_every_image(fleet, account):
    public = fleet.aws.add_image("ubuntu", STRANGER, public=True)

    assert set(catalogue.images(account, ["all"])) == {fleet.aws.image, public}


def test_one_of_awss_own_parameters_launches(fleet, ec2):
    image = "resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"

    assert launch(fleet, image=image, del_root_vol_on_destroy=True)["ImageId"] == fleet.aws.image
    assert sent(fleet)["ImageId"] == image


def test_the_sandbox_refuses_images_as_ec2_does(fleet, ec2):
    for image, words in (
        (fleet.aws.add_image("private", PARTNER), "AuthFailure.*Not authorized for images"),
        (fleet.aws.add_image("paid", "aws-marketplace", subscribed=False), "OptInRequired"),
    ):
        with pytest.raises(ec2.exceptions.ClientError, match=words):
            ec2.run_instances(ImageId=image, MinCount=1, MaxCount=1)
