"""The whole journey in Chromium."""

import json

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from web.browsers import button, click, field, press, read
from web.harness import PASSWORD, mixtura, two_groups, until, unzipped, zipped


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
    command = "fit data.csv --r-output --xlsx --output=results --descriptor=descriptor.csv"
    mixtura(*command.split(), "--clusters=2", cwd=tmp_path, check=True)
    expected = {file.name: file.read_bytes() for file in (tmp_path / "results").glob("[!.]*")}
    downloaded = unzipped((tmp_path / "prostate-results.zip").read_bytes())
    assert {"report.html", "output.RData", "imputed.csv"} < downloaded.keys() == expected.keys()
    for files in (downloaded, expected):
        # A workbook records when it was made.
        files["results.xlsx"] = unzipped(files["results.xlsx"]) | {"docProps/core.xml": None}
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
    press(browser, "Set")
    assert "#columns" in browser.current_url
    field(browser, "Columns whose name holds").send_keys("SPEND", Keys.ENTER)
    assert "other_1" not in read(browser, "For all 5 found")
    Select(field(browser, "For all 5 found")).select_by_visible_text("As understood")
    press(browser, "Set")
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
