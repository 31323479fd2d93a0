"""The search as a tool for coding agents, over the Model Context Protocol."""

import asyncio
import json
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from codedsi_jax.errors import InputError
from codedsi_jax.serve.searcher import Searcher
from codedsi_jax.version import VERSION

Result = Annotated[CallToolResult, list[dict[str, Any]]]


def serve_agents(searcher: Searcher) -> None:
    server = MCPServer("codedsi", version=VERSION, log_level="WARNING")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
    async def search(query: str, k: int = 10, path: str = "", language: str = "") -> Result:
        """Finds functions, types and other code in the repository, by a description or by name.

        Returns the best `k` (up to 100), each with its kind, path, lines and code. `stale` marks one whose
        file has changed since. `path` limits the search to a folder, a file or a glob, and may be absolute.
        `language` limits it to one language.
        """
        try:
            answer = await asyncio.wrap_future(searcher.submit(query, k, path, language))
        except InputError as error:
            raise ToolError(str(error)) from None
        without_lone_surrogates = json.dumps(answer, ensure_ascii=False).encode(errors="replace")
        hits, notes = json.loads(without_lone_surrogates)
        texts = [*(json.dumps(hit, ensure_ascii=False, indent=2) for hit in hits), *notes]
        content: list[Any] = [TextContent(type="text", text=text) for text in texts]
        return CallToolResult(content=content, structured_content={"result": hits})

    server.run()
