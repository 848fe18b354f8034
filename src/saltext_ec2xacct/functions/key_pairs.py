"""The functions on key pairs. Each is named as the driver names it."""

from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2.query import Pair
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.functions.calls import Call


def _key_pair_call(call: Call, operation: str, **params: object) -> Pair:
    root = query.call(call.home, operation, KeyName=call.word("keyname"), **params)
    return query.pair(call.home, operation, [query.flat(root)])


def create_keypair(call: Call) -> Pair:
    call.is_function("keyname")
    return _key_pair_call(call, "CreateKeyPair")


def import_keypair(call: Call) -> Pair:
    call.is_function("keyname", "file")
    material = call.file("file").removeprefix(b"\xef\xbb\xbf").strip()
    if b"PRIVATE KEY" in material:
        raise ConfigError("import_keypair: file holds a private key. Give the public one.")
    return _key_pair_call(call, "ImportKeyPair", PublicKeyMaterial=material)


def delete_keypair(call: Call) -> Pair:
    call.is_function("keyname")
    return [], _key_pair_call(call, "DeleteKeyPair")[1]


def show_keypair(call: Call) -> Pair:
    call.is_function("keyname")
    item = query.find(call.home, "key pair", call.word("keyname"))
    return query.pair(call.home, "DescribeKeyPairs", [] if item is None else [query.to_dict(item)])
