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
from functools import cache, cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import openai

from cotlab.models.base import well_formed
from cotlab.models.served import faults
from cotlab.models.served.replies import first_choice, part, reported_usage
from cotlab.models.served.services import Endpoint, read_key

Result = TypeVar("Result")
SHORTEST_SECRET = 8
"""A shorter key is a placeholder, and may be an ordinary word."""
ATTEMPTS_TO_FIND_A_SERVER = 3


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """A forked process inherits no thread, so it starts its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    return asyncio.run_coroutine_threadsafe(work, _loop_of(os.getpid()))


class Connection:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.service, self.base_url, self.timeout = endpoint.service, endpoint.base_url, timeout
        self._has_answered = False

    @cached_property
    def _client(self) -> openai.AsyncOpenAI:
        # The SDK would send OpenAI's key and these variables to any host, and would follow a redirect anywhere.
        headers: dict[str, Any] = {}
        key = read_key(self.service) or "none"
        if self.service.name != "openai" or urlsplit(self.base_url).hostname != "api.openai.com":
            custom = re.findall(r"^\s*([^:\s]+)", os.environ.get("OPENAI_CUSTOM_HEADERS", ""), re.MULTILINE)
            names = ("OpenAI-Organization", "OpenAI-Project", *custom)
            headers = {name: openai.omit for name in names if name.lower() != "authorization"}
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

    async def call(self, route: str, body: Mapping[str, Any] | None = None, timeout: float | None = None) -> Any:
        """The JSON of the answer to this body, or to a GET if there is none. Any error in it is raised as a fault."""
        response = await self._exchange(self._url(route), body, timeout or self.timeout)
        self._has_answered = True
        try:
            content = self._without_key(json.loads(response.text))
        except ValueError:
            content = self._without_key(response.text)
        whole = content[0] if isinstance(content, list) and content else content  # Gemini wraps its errors in a list
        error = part(whole, "error", dict | str) or part(first_choice(whole), "error", dict | str)
        if error or not response.is_success:
            wait, paid = faults.retry_after(response.headers), reported_usage(content)
            fault = faults.classify(self.service, response.status_code, error or whole, wait)
            fault.status, fault.seconds, fault.paid = response.status_code, wait or 0.0, paid
            raise fault.with_bill(paid) if response.is_success else fault
        if isinstance(content, str):
            kind = faults.Passing if content.lstrip().startswith("<") else faults.Lost  # no model writes an HTML page
            raise kind(f"{self.service.name} sent something that is not JSON. Check base_url.")
        return content

    async def _exchange(self, url: str, body: Mapping[str, Any] | None, seconds: float) -> httpx2.Response:
        """Unparsed, since the SDK's own parsing lets through error pages."""
        client, name = self._client, self.service.name
        try:
            async with asyncio.timeout(seconds):  # the SDK's starts again with each byte
                if body is None:
                    return await client.get(url, cast_to=httpx2.Response)
                content = well_formed(json.dumps(body, ensure_ascii=False)).encode()
                return await client.post(url, cast_to=httpx2.Response, content=content)
        except openai.APIStatusError as error:
            return error.response
        except TimeoutError:
            raise faults.TimedOut(f"Timeout: {name} did not finish its reply within {seconds:g} seconds.") from None
        except openai.APIConnectionError as error:
            cause = type(error.__cause__).__name__
        if cause not in ("ConnectError", "ConnectTimeout", "ProxyError"):
            raise faults.Lost(f"The connection to {name} failed ({cause}).")
        fault = faults.Unreachable(f"Cannot reach {name} at {self.base_url} ({cause}). Check that it runs there.")
        if not self._has_answered:
            fault.most_attempts = ATTEMPTS_TO_FIND_A_SERVER
        raise fault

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
