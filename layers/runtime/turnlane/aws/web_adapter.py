"""The server that Lambda Web Adapter passes requests to: `python -m turnlane.aws.web_adapter MODULE:APP PORT`."""

import asyncio
import sys

import uvicorn

TICK_SECONDS = 1


class Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second to look for a signal, which is a sixth of a waiting request's CPU."""
        while not await self.on_tick(0):
            await asyncio.sleep(TICK_SECONDS)


if __name__ == "__main__":
    app, port = sys.argv[1:]
    Server(uvicorn.Config(app, "127.0.0.1", int(port), access_log=False, lifespan="off", ws="none")).run()
