"""Any other program that reads the variables of the official SDKs."""

from attncompress.clients.launch import CannotWrap, Launch, Services

VARIABLES = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "OPENAI_API_BASE": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
}


def prepare(launch: Launch, services: Services) -> None:
    # Where a variable is unset, the program may have a server in its own files: we must not guess one.
    urls = (VARIABLES if services.upstream else {}) | {name: url for name in VARIABLES if (url := launch.env.get(name))}
    if not urls:
        raise CannotWrap("it is not a known client; pass --upstream, or set OPENAI_BASE_URL or ANTHROPIC_BASE_URL")
    launch.env |= {name: services.relay(url, launch.recall) for name, url in urls.items()}
    if launch.recall == "command":
        launch.put_command_on_path()
