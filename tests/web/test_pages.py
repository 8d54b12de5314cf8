"""Slips on the pages of a run, in Chromium; and the main journey in Firefox."""

import re

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from web.browsers import field, firefox, press, read
from web.harness import PASSWORD, two_groups


def sign_in(browser):
    read(browser, "Username")
    field(browser, "Username").send_keys("ada")
    field(browser, "Password").send_keys(PASSWORD, Keys.ENTER)


@pytest.fixture
def show(ada, browser):
    """Uploads a table, and opens its columns in the browser."""

    def show(table):
        browser.get(ada.upload("t.csv", table).settled().url)
        sign_in(browser)
        read(browser, "in use")

    return show


def leave_out(browser, name):
    Select(field(browser, name)).select_by_visible_text("Leave out")


def test_set_reaches_the_columns_that_its_label_counts(browser, show):
    show(two_groups(",".join(f"{'gene' if j % 40 else 'key'}_{j}" for j in range(250)), 40))
    field(browser, "Number of clusters").send_keys("two")
    press(browser, "Set")
    assert "Give a number from 1" in read(browser, "\n0 of 250 columns in use")
    field(browser, "Number of clusters").clear()
    field(browser, "Columns whose name holds").send_keys("key", Keys.ENTER)
    assert "\n0 of 250" in read(browser, "For all 7 found")
    field(browser, "Columns whose name holds").clear()
    Select(field(browser, "For all 7 found")).select_by_visible_text("As understood")
    press(browser, "Set")
    read(browser, "\n7 of 250 columns in use")
    leave_out(browser, "key_0")
    read(browser, "\n6 of 250 columns in use")


def test_choices_outlive_a_sign_in_and_a_second_tab(browser, show):
    show(two_groups("a,b,c,d"))
    first, address = browser.current_window_handle, browser.current_url
    browser.switch_to.new_window("tab")
    browser.get(address)
    leave_out(browser, "a")
    read(browser, "3 of 4 columns")
    browser.switch_to.window(first)
    leave_out(browser, "b")
    assert "loaded anew" in read(browser, "2 of 4 columns")
    browser.delete_cookie("mixtura_session")
    leave_out(browser, "c")
    sign_in(browser)
    read(browser, "1 of 4 columns")
    browser.refresh()
    assert [field(browser, name).get_attribute("value") for name in "abcd"] == [*["ignore"] * 3, ""]


def test_a_choice_that_is_made_before_the_script_arrives_is_kept(browser, show):
    show(two_groups("a,b,c"))
    # The page is "interactive" just before its deferred scripts run.
    early = f"""document.addEventListener("readystatechange", () => {{
        document.getElementById("{field(browser, "a").get_attribute("id")}").value = "ignore";
    }}, {{once: true}})"""
    added = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": early})
    browser.refresh()
    browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", added)
    read(browser, "2 of 3 columns")
    browser.refresh()
    assert field(browser, "a").get_attribute("value") == "ignore"


def test_names_times_and_the_way_back(browser, show):
    name = "AverageMonthlyChargesInEuros"
    show(two_groups(f"{name},{'long' * 40}"))
    lines = "return arguments[0].getClientRects().length"
    for width in (1100, 760, 360):
        screen = {"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        assert (
            browser.execute_script(lines, browser.find_element(By.XPATH, f"//bdi[.='{name}']")) == 1
        )
    field(browser, "Number of clusters").send_keys("2", Keys.ENTER)
    read(browser, "2 clusters in 60 rows")
    browser.find_element(By.XPATH, "//summary[.='Name the clusters']").click()
    field(browser, "Cluster 0").send_keys("Loyal")
    field(browser, "Cluster 1").send_keys("Loyal", Keys.ENTER)
    read(browser, "Two clusters would be called")
    assert [field(browser, f"Cluster {k}").get_attribute("value") for k in (0, 1)] == ["Loyal"] * 2
    press(browser, "View the report")
    press(browser, "Back to t.csv")
    read(browser, "Download all results")
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    press(browser, "Runs")
    assert re.search(r"\d:\d\d.* GMT\+9", read(browser, "Your runs"))


def test_from_upload_to_report_in_firefox(server, ada, tmp_path):
    (tmp_path / "fox.csv").write_bytes(two_groups("height,girth,age"))
    with firefox(tmp_path / "profile") as tab:
        tab.get(server.url)
        tab.fill("Username", "ada")
        tab.fill("Password", PASSWORD)
        tab.click("Sign in")
        tab.attach("Table", tmp_path / "fox.csv")
        tab.click("Upload")
        tab.find("//*[@data-count][.='3']")
        tab.fill("age", "ignore")
        assert tab.find("//*[@data-count][.='2']")
        tab.click("Find the clusters")
        assert tab.find("//h2[.='2 clusters in 60 rows']")
        tab.click("View the report")
        assert tab.find("//body[nav[@id='back']]/main[contains(., 'girth')]")
        tab.click("Back to fox.csv")
        assert tab.find("//a[.='Download all results']")
