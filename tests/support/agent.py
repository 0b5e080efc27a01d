"""A coding agent's side of `evalhub mcp`: the SDK's own client."""

import json
import re
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from .server import COMMAND


def parts(text):
    """An answer's data, and evalhub's own words after it."""
    warning, opening, line, closing, *notes = text.splitlines()
    code = re.fullmatch("<data-([0-9a-f]{8})>", opening)[1]
    assert code in warning
    assert closing == f"</data-{code}>"
    return json.loads(line), "\n".join(notes)


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}
        self.used = set()
        # Of the last answer.
        self.text = self.notes = ""

    def attempt(self, tool, /, **arguments):
        """Whether the call succeeded."""
        result = self._portal.call(self._client.call_tool, tool, arguments)
        self.used.add(tool)
        [self.text] = (part.text for part in result.content)
        return not result.is_error

    def call(self, tool, /, **arguments):
        assert self.attempt(tool, **arguments), self.text
        data, self.notes = parts(self.text)
        return data

    def refusal(self, tool, /, **arguments):
        assert not self.attempt(tool, **arguments), self.text
        return self.text

    def noted(self, argument):
        """The value that the last answer said to pass."""
        return json.loads(re.search(rf'{argument}=("[^"]*"|\d+)', self.notes)[1])


@contextmanager
def agent_of(server):
    """`server` is an MCP server in this process, or the environment in which to start the command."""
    if isinstance(server, dict):
        server = StdioServerParameters(command=str(COMMAND), args=["mcp"], env=server)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Agent(portal, client)
