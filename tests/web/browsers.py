"""Finding things on a page in Chromium, and a small driver for Firefox."""

import json
import os
import shutil
import subprocess
from contextlib import closing, contextmanager

import pytest
import websocket
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.wait import WebDriverWait
from web.harness import PATIENCE, until

LOADED = "return document.readyState == 'complete'"


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return path


def wait(browser, condition):
    """While one page replaces another, the driver may answer any question with an error."""
    return WebDriverWait(browser, PATIENCE, 0.2, [WebDriverException]).until(condition)


def read(browser, words):
    """The page's text, once it holds these words. It must also fit a phone."""

    def text(_):
        shown = browser.find_element(By.TAG_NAME, "body").text
        assert "This run failed" not in shown, shown
        return words in shown and browser.execute_script(LOADED) and shown

    shown = wait(browser, text)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    return shown


def button(browser, words):
    return browser.find_element(By.XPATH, f"//*[self::a or self::button][.='{words}']")


def click(browser, words):
    button(browser, words).click()


def press(browser, words):
    """Click, and wait for the page that answers, which may look like this one."""
    page = browser.find_element(By.TAG_NAME, "main")
    click(browser, words)
    wait(browser, staleness_of(page))
    wait(browser, lambda _: browser.execute_script(LOADED))


def field(browser, label):
    target = browser.find_element(By.XPATH, f"//label[.='{label}']").get_attribute("for")
    return browser.find_element(By.ID, target)


class Firefox:
    """One tab, through the WebDriver BiDi socket that Firefox itself serves."""

    def __init__(self, socket):
        self.socket = socket
        self.send("session.new", capabilities={})
        self.tab = self.send("browsingContext.create", type="tab")["result"]["context"]

    def send(self, method, **parameters):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        return json.loads(self.socket.recv())

    def get(self, url):
        self.send("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def find(self, xpath):
        """The element, once a page has it."""

        def found():
            locator = {"type": "xpath", "value": xpath}
            answer = self.send("browsingContext.locateNodes", context=self.tab, locator=locator)
            return answer.get("result", {}).get("nodes")

        return {"sharedId": until(found, 120)[0]["sharedId"]}

    def field(self, label):
        return self.find(f"//*[@id=//label[.='{label}']/@for]")

    def call(self, function, *arguments):
        answer = self.send(
            "script.callFunction",
            functionDeclaration=function,
            arguments=arguments,
            target={"context": self.tab},
            awaitPromise=False,
        )
        assert answer["result"]["type"] == "success", answer

    def fill(self, label, text):
        change = "field.dispatchEvent(new Event('change', {bubbles: true}))"
        function = f"(field, text) => {{ field.value = text; {change}; }}"
        self.call(function, self.field(label), {"type": "string", "value": text})

    def attach(self, label, path):
        self.send("input.setFiles", context=self.tab, element=self.field(label), files=[str(path)])

    def click(self, words):
        target = self.find(f"//*[self::a or self::button][.='{words}']")
        self.call("target => target.click()", target)


@contextmanager
def firefox(profile):
    profile.mkdir()
    # With no names resolved, it cannot call home.
    settings = {"network.dns.disabled": True, "network.proxy.type": 0}
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program("firefox-esr"), "--headless", "--no-remote", "--profile", profile]
    command += ["--remote-debugging-port", "0"]
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}) as process:
        try:
            announcement = profile / "WebDriverBiDiServer.json"
            port = json.loads(
                until(lambda: announcement.exists() and announcement.read_text(), 120)
            )
            address = f"ws://127.0.0.1:{port['ws_port']}/session"
            options = {"suppress_origin": True, "http_no_proxy": ["127.0.0.1"]}
            with closing(websocket.create_connection(address, 120, **options)) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
