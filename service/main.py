"""The ASGI app: `uvicorn service.main:app`."""

from service.api.app import create_app
from service.api.settings import Settings

app = create_app(Settings.from_environment())
