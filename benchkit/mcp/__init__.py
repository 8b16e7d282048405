"""The MCP server: a thin layer over the public functions, which reads only the allowed folders."""
