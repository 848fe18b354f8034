"""What an instance tells EC2: its console output and its Windows password."""

import base64
from typing import Any

from saltext_ec2xacct.sandbox import sts
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import document


def _reply(instance: Any, key: str, data: bytes) -> bytes:
    encoded = base64.b64encode(data).decode()
    return document({"instanceId": instance.id, "timestamp": sts.timestamp(None), key: encoded})


def output(job: Job) -> bytes:
    instance = job.instance(job.params.get("InstanceId", ""))
    return _reply(instance, "output", job.world.habits.console_output.encode())


def password(job: Job) -> bytes:
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import padding

    instance = job.instance(job.params.get("InstanceId", ""))
    pair, sealed = job.store.key_pairs.get(instance.key_name), b""
    if instance.platform == "windows" and pair and not job.is_pending(instance):
        public: Any = serialization.load_ssh_public_key(pair.material_public)
        sealed = public.encrypt(job.world.habits.windows_password.encode(), padding.PKCS1v15())
    return _reply(instance, "passwordData", sealed)
