"""Chooses where the master keeps keys, as its Salt does, and reads its own public keys."""

import pathlib

from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.master import options
from saltext_ec2xacct.master.key_driver import Driver
from saltext_ec2xacct.master.key_folders import Folders

Store = Folders | Driver


def of(opts: Document) -> Store:
    pki_dir = pathlib.Path(opts["pki_dir"])
    root = pathlib.Path(opts["cluster_pki_dir"]) if _in_cluster(opts) else pki_dir
    driver = opts.get("keys.cache_driver") if options.SALT >= 3008 else None
    folders = Folders(root, pki_dir)
    return folders if driver in (None, "localfs_key") else Driver(folders, str(driver), opts)


def presented_key(opts: Document) -> str | None:
    """Give the public key that the master shows to minions, or None if this is no master."""
    store = of(opts)
    if _in_cluster(opts):
        return store.read_own("cluster.pub")
    # At its first start, Salt 3008 moves master.pub to a name of the master's own.
    own_name = f"{str(opts.get('id')).removesuffix('_master')}.pub"
    moved = store.read_own(own_name) if options.SALT >= 3008 else None
    return moved or store.read_own("master.pub")


def signing_key(opts: Document) -> str | None:
    """Give the public key that verifies the master's signature, if the master has a copy."""
    return of(opts).read_own(f"{opts.get('master_sign_key_name', 'master_sign')}.pub")


def _in_cluster(opts: Document) -> bool:
    return options.SALT >= 3007 and bool(opts.get("cluster_id"))
