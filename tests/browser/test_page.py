"""The HTML report in headless Chromium. No test may cause a console error or a request."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from small_cases import HOSTILE, refused, tanh, wrong


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page = context.new_page()
    faults = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda it: it.is_navigation_request() or faults.append(it.url))
    yield page
    context.close()
    assert faults == []


def bad_border():
    """An expansion of ones to 8 by 12, recorded with zeros in its last column."""
    return {
        "name": "border",
        "op": "expand",
        "attrs": {"shape": [8, 12]},
        "dtypes": ["fp32"],
        "inputs": {"x": {"shape": [1], "constant": 1}},
        "recorded": {"y": {"values": [[1] * 11 + [0]] * 8}},
    }


@pytest.fixture
def url(gradcheck):
    """A report of 11 results, two of them failures, against a baseline that had one more case."""
    gradcheck("run", gradcheck.spec(tanh(), tanh("gone", dtypes=["fp32"])), "--json", "old.json")
    known = [{"device": "recorded", "reason": HOSTILE}]
    hostile = wrong(HOSTILE, description="<!--<script>" + HOSTILE)
    spec = gradcheck.spec(tanh(), bad_border(), hostile, wrong(known_failures=known), refused())
    flags = "--baseline", "old.json", "--html", "report.html", "--json", "report.json"
    gradcheck("run", spec, *flags, status=1)
    return (gradcheck.folder / "report.html").as_uri()


def test_it_opens_on_the_verdict_with_failures_first(page, url):
    page.goto(url)
    expect(page.locator("h1")).to_have_text("Failed: 2 of 11 results fail")
    expect(page.locator("#matrix tbody th")).to_have_text(["expand", "reverse", "tanh"])
    statuses = page.locator(".result td:first-child")
    expect(statuses).to_have_text(["✕fail"] * 2 + ["⊗xfail"] + ["✓pass"] * 8)
    expect(page.locator("#baseline tr", has_text="suite/gone")).to_contain_text("no longer checked")


def test_a_row_gives_its_diagnosis_once(page, url, gradcheck):
    results = json.loads((gradcheck.folder / "report.json").read_text())["results"]
    (border,) = [it for it in results if it["case"] == "suite/border" and it["status"] == "fail"]
    page.goto(url + "#status=fail")
    row = page.locator(".result", has_text="suite/border").text_content()
    assert row.count(border["tensors"][0]["diagnosis"][0]["text"]) == 1


def test_a_tensor_shows_its_own_dtype(page, gradcheck):
    case = tanh(
        "mixed",
        dtypes=["bf16"],
        order=1,
        output_dtypes={"y": "e4m3"},
        tolerance={"fp8_overflow": "saturate"},
    )
    gradcheck("run", gradcheck.spec(case), "--html", "report.html")
    page.goto((gradcheck.folder / "report.html").as_uri() + "#case=suite/mixed&on=cpu&in=bf16")
    expect(page.locator(".tensor summary .id")).to_contain_text(["y e4m3 [", "grad.x bf16 ["])
    expect(page.locator("body")).to_contain_text("fp8 overflow saturate")


def test_filters_live_in_the_fragment(page, url):
    page.goto(url)
    page.get_by_role("searchbox").fill("TANH")
    expect(page.locator(".result")).to_have_count(4)
    page.get_by_label("dtype", exact=True).select_option("bf16")
    expect(page.locator(".result")).to_have_count(1)
    assert page.url.endswith("#q=TANH&dtype=bf16")
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("TANH")
    expect(page.locator("#count")).to_have_text("1 of 11")
    page.get_by_label("expand on recorded in fp32: 1 fail").click()
    expect(page.locator(".result a")).to_have_text(["suite/border"])
    page.goto(url + "#status=%&case=nothing")
    expect(page.locator("#case")).to_contain_text("no such result")


def test_a_failing_case_shows_where_and_how_to_rerun(page, url):
    page.goto(url + "#status=fail")
    page.locator(".result a", has_text="suite/border").click()
    page.reload()
    view = page.locator("#case")
    for text in ("8 of 96 fail", '"op": "expand"', "saved tier", "[0, 11]"):
        expect(view).to_contain_text(text)
    hot = [f"axis 0 at {row}, axis 1 at 11: 100% fail" for row in range(8)]
    assert view.locator(".heat .over title").all_text_contents() == hot
    expect(view.locator(".histogram rect")).to_have_count(2)
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == (
        "gradcheck run suite.json --filter suite/border --device recorded --dtype fp32"
    )


def test_every_result_opens_and_users_text_stays_text(page, url):
    page.goto(url)
    for row in range(11):
        link = page.locator(".result a").nth(row)
        name = link.text_content()
        link.click()
        expect(page.locator("#case h2 .id")).to_have_text(name)
        expect(page.locator("img")).to_have_count(0)
        page.keyboard.press("Escape")
    expect(page.locator(".result a").nth(1)).to_have_text(f"suite/{HOSTILE}")


def test_the_keyboard_is_enough(page, url):
    page.goto(url)
    page.locator("#matrix a[tabindex='0']").focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#count")).to_have_text("1 of 11")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    for key in ["Tab"] * 6 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#case h2").first).to_have_text("suite/tanh on cpu in fp16")
    page.keyboard.press("Escape")
    expect(page.locator(".result a")).to_be_focused()


def test_light_and_dark(page, url):
    light, dark = "rgb(244, 245, 247)", "rgb(15, 18, 22)"
    page.goto(url)
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_twenty_thousand_results_make_a_small_document(gradcheck, page, url):
    file = gradcheck.folder / "report.json"
    report = json.loads(file.read_text())
    model = report["results"][0]
    model["tensors"] = model["tensors"][:1]
    report["results"] = [{**model, "case": f"c/{i}", "op": f"op{i % 73}"} for i in range(20000)]
    file.write_text(json.dumps(report))
    gradcheck("report", file, "--html", "report.html", status=1)
    page.goto(url)
    expect(page.locator("#count")).to_contain_text("20,000")
    assert page.locator("*").count() < 2000
    page.get_by_role("button", name="Show more (19,975 left)").click()
    expect(page.locator(".result")).to_have_count(125)
    page.get_by_role("searchbox").fill("c/19999")
    expect(page.locator(".result")).to_have_count(1)
    page.locator(".result a").click()
    expect(page.locator("#case .tensor")).to_have_count(1)


def test_a_larger_report_lists_its_failures_and_counts_the_rest(gradcheck, page, url):
    file = gradcheck.folder / "report.json"
    report = json.loads(file.read_text())
    passing, failing = (
        next({**it, "tensors": it["tensors"][:1]} for it in report["results"] if it["status"] == s)
        for s in ("pass", "fail")
    )
    report["results"] = [
        {**(failing if i % 1000 == 999 else passing), "case": f"c/{i}"} for i in range(21000)
    ]
    file.write_text(json.dumps(report))
    gradcheck("report", file, "--html", "report.html", status=1)
    page.goto(url + "#status=fail")
    expect(page.locator("header")).to_contain_text("20,979")
    expect(page.locator("#count")).to_contain_text("21 of 3,021")


def test_parameters_form_a_tree(gradcheck, page, url):
    file = gradcheck.folder / "report.json"
    report = json.loads(file.read_text())
    result = next(it for it in report["results"] if it["status"] == "pass" and it["tensors"])
    names = ["y", "grad.x", "grad.mlp.up.weight", "grad.mlp.up.bias", "grad.mlp.down.weight"]
    result["tensors"] = [{**result["tensors"][0], "name": name} for name in names]
    result["not_checked"] = ["the gradient of frozen.weight"]
    file.write_text(json.dumps({**report, "results": [result]}))
    gradcheck("report", file, "--html", "report.html", status=1)  # It keeps its tripped gate.
    page.goto(url)
    page.locator(".result a").click()
    expect(page.locator(".branch > summary b")).to_have_text(["grad.mlp", "up"])
    leaves = ["y", "grad.x", "weight", "bias", "down.weight"]
    expect(page.locator(".tensor > summary .id b")).to_have_text(leaves)
    expect(page.locator(".left-out li")).to_have_text(["the gradient of frozen.weight"])
