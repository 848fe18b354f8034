"""Accounts built straight from a provider's settings, for what does not depend on Salt."""

import json
import shlex
import sys
import time
import urllib.parse

import botocore.httpsession

from saltext_ec2xacct.fleet.provider import Provider
from tests.support.fleet import INSTANCE_ROLE

HUB = "444444444444"


def provider(alias="prod", host="master.example.com", **settings):
    return Provider(alias, settings, {}, lambda: host)


def account(**settings):
    return provider(**settings).account()


def as_role(role_arn, **settings):
    return account(**INSTANCE_ROLE, role_arn=role_arn, **settings)


def static(keys):
    return {"id": keys.id, "key": keys.key}


def lands(aws, subject):
    """Makes an EC2 call, and gives the sandbox's record of it."""
    subject.call("ec2", "DescribeInstances")
    return aws.calls("DescribeInstances")[-1]


def assumed(aws):
    return [call.params["RoleArn"] for call in aws.calls("AssumeRole")]


def pass_time(monkeypatch, seconds):
    """For the driver and the sandbox alike."""
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def python_command(folder, source):
    script = folder / "a process.py"
    script.write_text(source)
    return shlex.join([sys.executable, "-IS", str(script)])


def process_output(keys, **more):
    held = {"AccessKeyId": keys.id, "SecretAccessKey": keys.key, "SessionToken": keys.token}
    return json.dumps({"Version": 1, **held, **more})


def divert_to(aws, monkeypatch):
    """Delivers every request to the sandbox, and gives the URLs that were meant."""
    meant, send = [], botocore.httpsession.URLLib3Session.send

    def diverted(session, request):
        parts = urllib.parse.urlsplit(request.url)
        if not parts.path.startswith("/latest/"):
            meant.append(request.url)
        request.headers["Host"] = parts.netloc
        request.url = aws.url + urllib.parse.urlunsplit(("", "", *parts[2:]))
        return send(session, request)

    monkeypatch.setattr(botocore.httpsession.URLLib3Session, "send", diverted)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    return meant
