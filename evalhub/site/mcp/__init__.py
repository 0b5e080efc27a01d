"""`evalhub mcp`: the API as tools for a coding agent. Nothing here imports Django."""
