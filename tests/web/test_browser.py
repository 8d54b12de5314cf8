"""The whole journey in Chromium."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait
from web.harness import PASSWORD, PATIENCE, mixtura, two_groups, until, unzipped, zipped

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server"
)


@pytest.fixture
def browser(tmp_path):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in (*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
        chrome.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        yield chrome


def read(browser, words):
    """The page's text, once it holds these words. It must also fit a phone."""

    def text(_):
        shown = browser.find_element(By.TAG_NAME, "body").text
        assert "This run failed" not in shown, shown
        return words in shown and shown

    shown = WebDriverWait(browser, PATIENCE, 0.3, [WebDriverException]).until(text)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    return shown


def button(browser, words):
    return browser.find_element(By.XPATH, f"//*[self::a or self::button][.='{words}']")


def click(browser, words):
    button(browser, words).click()


def field(browser, label):
    target = browser.find_element(By.XPATH, f"//label[.='{label}']").get_attribute("for")
    return browser.find_element(By.ID, target)


def test_from_sign_up_to_the_command_lines_results(shared, server, browser, tmp_path):
    inputs = {
        "data.csv": (shared / "data" / "prostate.csv").read_bytes(),
        "descriptor.csv": (shared / "data" / "prostate_descriptor.csv").read_bytes(),
        "param.ini": b"nbCluster = 2\n",
    }
    for name, content in (inputs | {"prostate.zip": zipped(inputs)}).items():
        (tmp_path / name).write_bytes(content)

    browser.get(server.url)
    click(browser, "Create an account")
    read(browser, "Password confirmation")
    field(browser, "Username").send_keys("ada")
    field(browser, "Password").send_keys(PASSWORD)
    field(browser, "Password confirmation").send_keys(PASSWORD)
    click(browser, "Create the account")
    read(browser, "Your runs")

    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(200_000_000)
    field(browser, "Table").send_keys(huge.name)
    assert "limit of 100 MB" in field(browser, "Table").get_attribute("validationMessage")
    field(browser, "Table").send_keys(str(tmp_path / "prostate.zip"))
    click(browser, "Upload")

    assert "following the descriptor" in read(browser, "506 rows, 12 columns")
    assert field(browser, "Number of clusters").get_attribute("value") == "2"
    click(browser, "Find the clusters")
    read(browser, "2 clusters in 506 rows")
    click(browser, "Download all results")
    until((tmp_path / "prostate-results.zip").exists)

    click(browser, "View the report")
    until(lambda: browser.current_url.endswith("/report"))
    assert "506" in read(browser, "SBP")
    widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert widths and all(widths)
    assert browser.get_log("browser") == []

    # In the service's own spelling, because the report quotes its command.
    command = "fit data.csv --r-output --output=results --descriptor=descriptor.csv --clusters=2"
    mixtura(*command.split(), cwd=tmp_path, check=True)
    expected = {file.name: file.read_bytes() for file in (tmp_path / "results").glob("[!.]*")}
    downloaded = unzipped((tmp_path / "prostate-results.zip").read_bytes())
    assert {"report.html", "output.RData", "imputed.csv"} < downloaded.keys() == expected.keys()
    assert [name for name in expected if downloaded[name] != expected[name]] == []


def test_five_of_sixty_columns(server, browser, tmp_path):
    names = [f"spend_{j}" if j % 12 == 0 else f"other_{j}" for j in range(60)]
    (tmp_path / "wide.csv").write_bytes(two_groups(",".join(names), 90))
    browser.get(f"{server.url}sign-up")
    for label, text in (
        ("Username", "bo"),
        ("Password", PASSWORD),
        ("Password confirmation", PASSWORD),
    ):
        field(browser, label).send_keys(text)
    ActionChains(browser).double_click(button(browser, "Create the account")).perform()
    read(browser, "Your runs")
    field(browser, "Table").send_keys(str(tmp_path / "wide.csv"))
    ActionChains(browser).double_click(button(browser, "Upload")).perform()

    read(browser, "90 rows, 60 columns")
    click(browser, "Set")
    until(lambda: "#columns" in browser.current_url)
    field(browser, "Columns whose name holds").send_keys("SPEND", Keys.ENTER)
    assert "other_1" not in read(browser, "For all 5 found")
    Select(field(browser, "For all 5 found")).select_by_visible_text("As understood")
    shown = browser.find_element(By.TAG_NAME, "table")
    click(browser, "Set")
    WebDriverWait(browser, 30).until(staleness_of(shown))
    read(browser, "For all 5 found")
    Select(field(browser, "spend_0")).select_by_visible_text("Log-normal")
    requests = "return performance.getEntriesByType('resource').map(each => each.initiatorType)"
    until(lambda: "fetch" in browser.execute_script(requests))
    browser.refresh()
    assert Select(field(browser, "spend_0")).first_selected_option.text == "Log-normal"

    click(browser, "Find the clusters")
    read(browser, "2 clusters in 90 rows")
    browser.find_element(By.XPATH, "//summary[.='Name the clusters']").click()
    field(browser, "Cluster 1").send_keys("Big spenders", Keys.ENTER)
    assert "high spend_" in read(browser, "Big spenders")
    click(browser, "Download all results")
    until((tmp_path / "wide-results.zip").exists)
    summary = json.loads(unzipped((tmp_path / "wide-results.zip").read_bytes())["summary.json"])
    assert (
        list(summary["families"]) == names[::12] and summary["families"]["spend_0"] == "lognormal"
    )
    click(browser, "Runs")
    assert read(browser, "Your runs").count("wide.csv") == 1
    assert browser.get_log("browser") == []
