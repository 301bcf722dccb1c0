"""`serve --teach` on a thread, with the settings of a folder."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import tomli

from mote_edge.cli import serve, stream
from mote_edge.cli.options import Parser
from mote_edge.service import open_service
from tests.servers import eventually
from tests.streaming import Collected
from tests.teaching_client import Device


class Site(Device):
    def change(self, status=200, **settings):
        named = {key.rstrip("_").replace("_", "-"): value for key, value in settings.items()}
        return self("/settings", {"settings": named}, status)

    def refuses(self, phrase, **settings):
        before = self("/settings")["settings"], self.saved
        assert phrase in self.change(400, **settings)["error"]
        assert (self("/settings")["settings"], self.saved) == before

    @property
    def saved(self):
        return tomli.loads(self.file.read_text()) if self.file.exists() else {}

    def labels(self, view, label):
        """Wait until a view's steady answer is that label."""
        boards = lambda: {each.name: board.current() for each, board in self.stream.shared.boards.items()}  # noqa: E731
        eventually(lambda: boards().get(view, {}).get("label") == label, boards)


@contextmanager
def serving(folder, bundle, *flags, http=("--http", 0)):
    """The first start in a `folder` copies the `bundle` there."""
    if not (folder / "bundle").exists():
        shutil.copytree(bundle, folder / "bundle")
    serve.configure(parser := Parser(prog="mote-edge serve"))
    words = ["--teach", "--json", "--backend", "onnxruntime", "--threads", 1, "--bundle", folder / "bundle"]
    words = list(map(str, [*words, "--state", folder / "state", *http, *flags]))
    settings, seen = stream.site_settings(parser, words, None, folder / "state"), Collected()
    with (
        open_service(stream.plan_from(settings.arguments), settings) as service,
        ThreadPoolExecutor(1) as thread,
    ):
        settings.service = service
        service.outputs.lasting.append(seen)
        ran = thread.submit(service.stream.run)
        server = next(each for each in service.outputs if each.name == "http")
        page = f"http://127.0.0.1:{server.port}/"
        try:
            eventually(lambda: service.shared.model.serving)
            site = Site(SimpleNamespace(page=page, shared=service.shared, seen=seen), folder / "bundle")
            site.file, site.service = settings.path, service
            yield site
        finally:
            seen.ended = True
            ran.result()
