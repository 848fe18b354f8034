"""A host's user data, rendered by Salt where ``userdata_template`` asks for that."""

import copy

import salt.loader
import salt.template

from saltext_ec2xacct.config import redact
from saltext_ec2xacct.config import templates
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.deploy import multipart
from saltext_ec2xacct.ec2 import spec
from saltext_ec2xacct.errors import ConfigError


def of(host: HostConfig, render: bool) -> bytes | None:
    """Give a host's user data. Without ``render``, only check a template's renderer."""
    settings = host.settings()
    source = spec.user_data_source(settings)
    if not source:
        return None
    renderer = settings["userdata_template"]
    if isinstance(source, bytes):
        if renderer and not source.startswith(multipart.GZIP):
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
    with templates.unquoted(settings.at(f"userdata_file {path}" if path else "userdata")):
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
