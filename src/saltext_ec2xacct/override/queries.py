"""Sends one call to a Query API. Parameters and replies can hold secrets, so neither is logged."""

import contextvars
import logging
import urllib.parse
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field
from typing import Any

import requests
import salt.utils.xmlutil

from saltext_ec2xacct import scoped
from saltext_ec2xacct import values
from saltext_ec2xacct.override import credentials
from saltext_ec2xacct.override import endpoints
from saltext_ec2xacct.override import providers
from saltext_ec2xacct.override import stock

log = logging.getLogger(__name__)

#: The products that take only signature version 2. All others take version 4 in every region.
_VERSION_2_ONLY = ("importexport", "sdb", "simpledb")

_sending = contextvars.ContextVar("ec2xacct_query", default=False)
# urllib3 logs each URL, and a Query API's URL holds all of its parameters.
logging.getLogger("urllib3.connectionpool").addFilter(lambda _record: not _sending.get())


@dataclass
class Query:
    entry: providers.Entry
    product: str
    region: str
    params: Mapping[str, Any] = field(repr=False)
    sigver: str

    @property
    def label(self) -> str:
        action = self.params.get("Action")
        return f"{self.product}:{action} for provider '{self.entry.alias}' in {self.region}"

    def run(
        self, endpoint: str | None, url: str | None, set_name: str | None, whole: bool
    ) -> tuple[Any, str]:
        """Give the items or the error, and the URL that was asked."""
        if url and not urllib.parse.urlsplit(url).netloc:
            return self._failed("requesturl has no host. Write it as https://host/."), url
        address = self._address(endpoint, url)
        attempt = 0
        while True:
            attempt += 1
            reply, url = self._send(address)
            try:
                root = ET.fromstring(reply.content)
            except ET.ParseError:
                reason = f"{address.host} answered HTTP {reply.status_code}, and not in XML."
                return self._failed(f"{reason} Check the endpoint and proxy settings."), url
            if reply.ok and not self._is_reply(root):
                reason = f"{address.host} does not answer as AWS does."
                return self._failed(f"{reason} Check the endpoint and proxy settings."), url
            if reply.ok:
                return _items(root, set_name, whole), url
            code = root.findtext(".//{*}Code")
            if code not in stock.module.AWS_RETRY_CODES or attempt >= stock.module.AWS_MAX_RETRIES:
                # After a bad signature, AWS goes on to quote the request, token and all.
                reason = (root.findtext(".//{*}Message") or "").partition("\n")[0]
                log.error("%s failed (%s: %s)", self.label, code, reason)
                return {"error": salt.utils.xmlutil.to_dict(root)}, url
            log.warning("%s got %s, and will be tried again", self.label, code)
            stock.module.sleep_exponential_backoff(attempt)

    def _is_reply(self, root: ET.Element) -> bool:
        """Tell AWS's reply from a proxy's page, which would pass for an empty list."""
        if root.tag.endswith("Response"):
            return True
        protocol = getattr(endpoints.model_of(self.product), "protocol", None)
        return protocol not in ("ec2", "query") and not root.tag.lower().endswith("html")

    def _failed(self, reason: str) -> dict[str, str]:
        log.error("%s failed: %s", self.label, reason)
        return {"error": reason}

    def _address(self, endpoint: str | None, url: str | None) -> endpoints.Address:
        chosen = url or endpoint
        if not chosen:
            address, self.region = endpoints.usual(self.product, self.region, self.entry.own)
            return address
        # A URL from return_url carries its call's parameters.
        carried = urllib.parse.parse_qsl(urllib.parse.urlsplit(chosen).query, True)
        self.params = {**dict(carried), **self.params}
        address = endpoints.Address.of(chosen)
        if endpoint:
            address = address._replace(host=endpoints.Address.of(endpoint).host)
        return endpoints.redirected(address, self.product)

    def _version(self) -> str:
        own = self.entry.own
        chosen = own.get("aws_api_version") or own.get(f"{self.product}_api_version")
        if chosen:
            return values.word(chosen, f"Provider '{self.entry.alias}': the API version")
        default = str(stock.module.DEFAULT_AWS_API_VERSION)
        if self.product == "ec2":
            return default
        # Salt's default is EC2's version, which no other product has.
        asked = self.params.get("Version")
        return str(asked or getattr(endpoints.model_of(self.product), "api_version", default))

    def _send(self, address: endpoints.Address) -> tuple[Any, str]:
        """Sign and send afresh, since a session can end between attempts."""
        keys = credentials.resolve(self.entry.identity, None, self.region, self.entry.alias)
        version, url = self._version(), str(address.url)
        headers: dict[str, str] = {}
        signed: dict[str, Any] = {}
        if self.product in _VERSION_2_ONLY and str(self.sigver) != "4":
            signed = credentials.sign_version_2(
                "GET", url, {**self.params, "Version": version}, keys
            )
        else:
            scope = {"aws_api_version": version, "location": self.region, "product": self.product}
            headers, url = credentials.sign_version_4("GET", address, self.params, keys, **scope)
        log.debug("Calling %s at %s", self.label, address.host)
        timeout = self._seconds("aws_connect_timeout"), self._seconds("aws_read_timeout")
        try:
            with scoped.setting(_sending, True):
                return requests.get(url, params=signed, headers=headers, timeout=timeout), url
        except requests.RequestException as error:
            # The error is raised anew, since its text quotes the URL with all of its parameters.
            raise type(error)(
                f"{self.label} got no answer from {address.host} ({type(error).__name__}). "
                "Check the network, proxy and endpoint settings."
            ) from None

    def _seconds(self, key: str) -> float:
        chosen = self.entry.own.get(key) or stock.module.AWS_METADATA_TIMEOUT
        return values.number(chosen, f"Provider '{self.entry.alias}': {key}", 0.01)


def _items(root: ET.Element, set_name: str | None, whole: bool) -> list[dict[str, Any]]:
    """List the children of the named set, or the root, or what follows EC2's request id."""
    named = [child for child in root if child.tag.rpartition("}")[2] == set_name]
    parents = named[-1:] or ([root] if whole else root[1:2])
    return [salt.utils.xmlutil.to_dict(item) for parent in parents for item in parent]
