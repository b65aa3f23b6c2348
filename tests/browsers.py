"""Real browsers, driven as a person drives them: by a pointer at a place on the screen, and by keys.

Playwright drives Chromium. It needs a Firefox build of its own, so Marionette drives the installed one.
"""

import json
import shutil
import socket
import time

import pytest

PATIENCE = 30
HOLD_MILLISECONDS = 40
RECORD_ERRORS = "window.errors = []; addEventListener('error', (event) => errors.push(event.message))"


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on PATH")


def wait_for(find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.03)
    return found


class Tab:
    """A subclass has `_load`, `value`, `_click_at`, `press`, `type` and `saved`."""

    def open(self, path):
        self.path = path
        self._load(path.as_uri())
        self.value(f"(() => {{ {RECORD_ERRORS} }})()")

    def reload(self):
        self.check()
        self.open(self.path)

    def check(self):
        assert not self.value("window.errors")

    def texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.filter((e) => e.checkVisibility()).map((e) => e.innerText)")

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def click(self, selector, number=0, times=1):
        """Aim once, as a person does: whatever is there when the button is released gets the click."""
        x, y = self.value(f"""(() => {{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const target = all.filter((e) => e.checkVisibility())[{number}];
            target.scrollIntoView({{ block: "nearest" }});
            const box = target.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }})()""")
        self._click_at(round(x), round(y), times)


class ChromiumTab(Tab):
    def __init__(self, page):
        self.page, self._load, self.value, self.type = page, page.goto, page.evaluate, page.keyboard.type

    def _click_at(self, x, y, times):
        self.page.mouse.click(x, y, click_count=times, delay=HOLD_MILLISECONDS)

    def press(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)

    def saved(self, action):
        """The name and the text of the file that `action` downloads."""
        with self.page.expect_download() as download:
            action()
        return download.value.suggested_filename, download.value.path().read_text("utf-8")


class FirefoxTab(Tab):
    def __init__(self, client, downloads):
        self.client, self.downloads, self._load = client, downloads, client.navigate

    def value(self, expression):
        return self.client.execute_script(f"return {expression}", sandbox=None)

    def _click_at(self, x, y, times):
        mouse = self.client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"}).pointer_move(x, y)
        for _ in range(times):
            mouse.pointer_down().pause(HOLD_MILLISECONDS).pointer_up()
        mouse.perform()
        self.client.actions.release()

    def press(self, keys):
        from marionette_driver.keys import Keys

        for key in keys.split():
            self.type(key if len(key) == 1 else getattr(Keys, key.replace("Arrow", "Arrow_").upper()))

    def type(self, text):
        self.client.actions.sequence("key", "keyboard").send_keys(text).perform()

    def saved(self, action):
        action()
        (file,) = wait_for(
            lambda: [f for f in self.downloads.iterdir() if f.suffix != ".part" and f.stat().st_size]
        )
        text = file.read_text("utf-8")
        file.unlink()
        return file.name, text


@pytest.fixture(scope="module")
def chromium():
    path = program("chromium", "chromium-browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    path, folder = program("firefox-esr", "firefox"), tmp_path_factory.mktemp("firefox")
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (downloads := folder / "downloads").mkdir()
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "media.autoplay.default": 0,
        "network.proxy.type": 0,
    }
    client = Marionette(
        bin=path,
        port=port,
        headless=True,
        prefs=preferences,
        workspace=str(folder),
        gecko_log=str(folder / "log"),
    )
    client.start_session()
    client.set_window_rect(width=1280, height=900)
    yield FirefoxTab(client, downloads)
    client.cleanup()


@pytest.fixture
def page(chromium):
    """A Playwright tab with storage of its own. A script error, or a request that leaves the disk, fails."""
    context, problems = chromium.new_context(), []
    page = context.new_page()
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or problems.append(sent.url)
    )
    yield page
    context.close()
    assert not problems


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    """A `Tab` in each browser. Firefox keeps storage by file, so a page in `tmp_path` starts with none."""
    if request.param == "chromium":
        tab = ChromiumTab(request.getfixturevalue("page"))
    else:
        tab = request.getfixturevalue("firefox")
    yield tab
    tab.check()
