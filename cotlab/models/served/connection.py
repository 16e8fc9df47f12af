"""HTTP to one service. Calls run on an event loop in a thread of its own, so that they work inside Jupyter,
and so that a call which is given up is really closed."""

import asyncio
import html.entities
import json
import os
import re
import threading
import weakref
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import httpx2
import openai

from cotlab.models.base import well_formed
from cotlab.models.served import faults
from cotlab.models.served.replies import reported_usage
from cotlab.models.served.services import Service, read_key

Result = TypeVar("Result")
SHORTEST_SECRET = 8
"""A shorter key is a placeholder, and may be an ordinary word."""


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """A forked process inherits no thread, so it starts its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    return asyncio.run_coroutine_threadsafe(work, _loop_of(os.getpid()))


class HttpAnswer(NamedTuple):
    content: Any
    headers: Mapping[str, str]


class Connection:
    def __init__(self, service: Service, base_url: str, timeout: float) -> None:
        self.service, self.base_url, self.timeout = service, base_url, timeout
        self.has_answered = False

    @cached_property
    def _client(self) -> openai.AsyncOpenAI:
        # The SDK would send OpenAI's key and these variables to any host, and would follow a redirect anywhere.
        headers: dict[str, Any] = {}
        key = read_key(self.service) or "none"
        if self.service.name != "openai" or urlsplit(self.base_url).hostname != "api.openai.com":
            custom = [
                line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            ]
            headers = {name: openai.omit for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name}
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {key}"
        if "?" in self.base_url:  # Azure
            headers["api-key"] = key
        http = openai.DefaultAsyncHttpxClient(follow_redirects=False)
        weakref.finalize(self, lambda: start(http.aclose())).atexit = False
        return openai.AsyncOpenAI(
            api_key=key,
            base_url=self.base_url.partition("?")[0],
            max_retries=0,
            timeout=openai.Timeout(None, connect=min(10.0, self.timeout / 2)),
            default_headers=headers,
            http_client=http,
        )

    async def call(self, route: str, body: Mapping[str, Any] | None = None, timeout: float | None = None) -> HttpAnswer:
        """Posts the body, or gets the route if there is none. The SDK's own parsing lets through error pages."""
        client, name = self._client, self.service.name
        url, seconds = self._url(route), timeout or self.timeout
        try:
            async with asyncio.timeout(seconds):  # the SDK's starts again with each byte
                if body is None:
                    response = await client.get(url, cast_to=httpx2.Response)
                else:
                    content = well_formed(json.dumps(body, ensure_ascii=False)).encode()
                    response = await client.post(url, cast_to=httpx2.Response, content=content)
        except TimeoutError:
            raise faults.TimedOut(f"Timeout: {name} did not finish its reply within {seconds:g} seconds.") from None
        except openai.APIStatusError as error:
            self.has_answered = True
            said, headers = self._without_key(error.body), error.response.headers
            fault = faults.classify(self.service, error.status_code, said, headers)
            fault.status = error.status_code
            with suppress(ValueError):
                fault.paid = reported_usage(self._without_key(error.response.json()))
            raise fault from None
        except openai.APIConnectionError as error:
            cause = type(error.__cause__).__name__
            if cause in ("ConnectError", "ConnectTimeout", "ProxyError"):
                advice = "Check that it runs, and base_url."
                raise faults.Unreachable(f"Cannot reach {name} at {self.base_url} ({cause}). {advice}") from None
            raise faults.Lost(f"The connection to {name} failed ({cause}).") from None
        self.has_answered = True
        try:
            return HttpAnswer(self._without_key(json.loads(response.text)), response.headers)
        except ValueError:
            if response.text.lstrip().startswith("<"):
                raise faults.Passing(f"{name} sent an HTML page. Check base_url.") from None
            raise faults.Lost(f"{name} sent something that is not JSON. Check base_url.") from None

    def _url(self, route: str) -> str:
        """A route that begins with a slash lies outside `/v1`."""
        base, mark, query = self.base_url.partition("?")
        return f"{base.removesuffix('/v1') if route.startswith('/') else base}/{route.lstrip('/')}{mark}{query}"

    @cached_property
    def _key_pattern(self) -> re.Pattern[str]:
        return re.compile("".join(map(_spellings, self._client.api_key)))

    def _without_key(self, value: Any) -> Any:
        """A service may quote the key anywhere, also inside another service's JSON, address or page."""
        if isinstance(value, dict):
            return {self._without_key(name): self._without_key(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._without_key, value))
        if isinstance(value, str) and len(self._client.api_key) >= SHORTEST_SECRET:
            return self._key_pattern.sub("[key]", value)
        return value


def _spellings(character: str) -> str:
    code = ord(character)
    named = [f"&{name}" for name, meaning in html.entities.html5.items() if meaning == character and ";" in name]
    escaped = [rf"\\{{1,8}}(?:u00|x){code:02x}", f"%(?:25)*{code:02x}", f"&#0*{code};", f"&#x0*{code:02x};", *named]
    return rf"(?:(?i:{'|'.join(escaped)})|\\{{0,8}}{re.escape(character)})"
