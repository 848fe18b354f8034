"""A host's user data: rendered by Salt on request, and joined to our scripts as MIME."""

import base64
import copy
import email
import gzip
import hashlib
import re
import zlib

import salt.loader
import salt.template

from saltext_ec2xacct.config import redact
from saltext_ec2xacct.config import yaml_faults
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.ec2 import spec
from saltext_ec2xacct.errors import ConfigError

GZIP = b"\x1f\x8b"


def of(host: HostConfig, render: bool) -> bytes | None:
    """Give a host's user data. Without ``render``, only check a template's renderer."""
    settings = host.settings()
    source = spec.user_data_source(settings)
    if not source:
        return None
    renderer = settings["userdata_template"]
    if isinstance(source, bytes):
        if renderer and not source.startswith(GZIP):
            raise ConfigError(
                f"{settings.at('userdata_template')} cannot render user data that is not UTF-8. "
                "Save userdata_file as UTF-8, or set userdata_template: False."
            )
        return source
    if not renderer or source.isspace():
        return source.encode()
    opts = redact.for_templates(host.config.opts)
    _require_available(renderer, opts, settings.at("userdata_template"))
    if not render:
        return None
    opts |= {"driver": DRIVER, **redact.without_aws_secrets(host.layered), **host.own_values}
    path = settings["userdata_file"]
    with yaml_faults.rendering(settings.at(f"userdata_file {path}" if path else "userdata")):
        return _render(source, renderer, opts | {"userdata_template": renderer}).encode()


def _render(source: str, renderer: str, opts: Document) -> str:
    # Salt 3008 would hand the template proxies for its lists, which its Jinja cannot print.
    plain = copy.deepcopy(opts)
    renderers = salt.loader.render(plain, {})
    limits = opts.get("renderer_blacklist"), opts.get("renderer_whitelist")
    # Salt takes "#! /bin/sh" or "#!bash" for renderers that it lacks, and gives {}. It sees a
    # script in a text that starts "#!/".
    named = salt.template.template_shebang(":string:", renderers, renderer, *limits, source)
    guard = "" if named else "#!/"
    result = salt.template.compile_template(
        ":string:", renderers, renderer, *limits, input_data=guard + source, context={"opts": plain}
    )
    return str(result.getvalue() if hasattr(result, "getvalue") else result).removeprefix(guard)


def _require_available(renderer: str, opts: Document, where: str) -> None:
    """Refuse a renderer that Salt lacks, with which it would render anything as ``{}``."""
    if not salt.template.check_render_pipe_str(
        renderer,
        salt.loader.render(opts, {}),
        opts.get("renderer_blacklist"),
        opts.get("renderer_whitelist"),
    ):
        raise ConfigError(f"{where}: Salt has no renderer {renderer!r}. Use one such as jinja.")


def combine(own: bytes, ours: list[bytes], where: str) -> bytes:
    """Return one document, from which cloud-init takes ``own`` as it would have alone."""
    parts = list(ours)
    own = _decompressed(own, where)
    if "MIME-Version" in email.message_from_bytes(own):
        parts.insert(0, own)  # A whole message is a valid part.
    elif own.lstrip().startswith(b"#"):
        parts.insert(0, part("text/plain", own))  # cloud-init tells its kind by its first line.
    elif own.strip():
        raise ConfigError(
            f"{where}: deploy_method: userdata can join only user data that is for cloud-init: "
            "a script that starts with #!, #cloud-config and the like, or MIME with a "
            "MIME-Version header. For any other, set deploy_method: ssm."
        )
    # No part can hold its own digest, and the same parts always give the same document.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:32].encode()
    head = b'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="%s"\n' % boundary
    return (b"\n--%s\n" % boundary).join([head, *parts]) + b"\n--%s--\n" % boundary


def _decompressed(data: bytes, where: str) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(GZIP) else data
    except (EOFError, OSError, zlib.error) as error:
        raise ConfigError(f"{where}: userdata is damaged gzip ({error}). Make it again.") from error


def part(content_type: str, content: bytes, file_name: str | None = None) -> bytes:
    """Give one part of a document, with its headers."""
    headers = [f"Content-Type: {content_type}"]
    if file_name:
        headers.append(f'Content-Disposition: attachment; filename="{file_name}"')
    # cloud-init garbles whatever is not ASCII. Base64 is otherwise avoided: it gzips badly.
    if re.search(rb"[^\t\n -~]", content):
        headers.append("Content-Transfer-Encoding: base64")
        content = base64.encodebytes(content)
    return "\n".join([*headers, "", ""]).encode() + content
