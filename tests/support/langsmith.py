def langsmith_environment(server):
    """For a program on LangSmith's SDK. Its default clients then also go to this server, and trace nothing unasked."""
    theirs = ("LANGSMITH_", "LANGCHAIN_")
    others = {name: value for name, value in server.client_environment.items() if not name.startswith(theirs)}
    return others | {
        "LANGSMITH_ENDPOINT": f"{server.url}/api/langsmith",
        "LANGSMITH_API_KEY": server.environment["EVALHUB_INIT_SECRET_KEY"],
        "LANGSMITH_TRACING": "false",
    }
