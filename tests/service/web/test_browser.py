"""End-to-end tests of the workbench in Chromium."""

import shutil
import subprocess

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import RULEWOOD_EXECUTABLE, WEATHER, run_server, skip_unless_ci, train_from_columns

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def page():
    """A browser page that fails the test on a content security policy violation, an exception or a dialog."""
    chromium_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium_path:
        skip_unless_ci("neither chromium nor google-chrome is on PATH")
    errors = []

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def record_dialog(dialog):
        errors.append(dialog.message)
        dialog.dismiss()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path, args=CHROMIUM_FLAGS)
        page = browser.new_page()
        page.on("console", record_policy_violation)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", record_dialog)
        expect.set_options(timeout=60_000)
        yield page
        assert errors == []


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def click_link(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def sign_in(page, key):
    page.get_by_label("Access key").fill(key)
    click_button(page, "Sign in")


def assert_rendered_as_text(page, markup):
    """Assert that `markup` appears literally, and that no element with the id `x` was created."""
    expect(page.locator("main")).to_contain_text(markup)
    expect(page.locator("#x")).to_have_count(0)


def test_analysts_try_edit_approve_and_promote_a_model(cli, page):
    train_from_columns(WEATHER, "play", "weather")
    keys = {name: cli("keys", "create", name, "--role", "analyst", "--json")["key"] for name in ("author", "approver")}
    cli("settings", "weather", "--needs-approval")
    with run_server([RULEWOOD_EXECUTABLE, "serve"], stdout=subprocess.DEVNULL) as (_, url):
        page.goto(url)
        sign_in(page, keys["author"])
        click_link(page, "weather")
        click_link(page, "Try")
        page.get_by_label("outlook").select_option("sunny")
        page.get_by_label("humidity").fill("80")
        click_button(page, "Decide")
        expect(page.locator("#decision")).to_have_text("no")
        expect(page.locator(".lit")).to_have_text(["outlook = sunny", "humidity > 75"])

        # Find a rule with keyboard shortcuts, review it, and edit its threshold.
        page.keyboard.press("2")
        page.wait_for_url("**/rules?*")
        page.keyboard.press("/")
        page.keyboard.type("humidity >\n")
        expect(page.get_by_text("of 1 rule")).to_be_visible()
        page.wait_for_load_state()
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        expect(page.get_by_role("cell", name="95", exact=True)).to_be_visible()
        click_button(page, "Mark reviewed")
        expect(page.locator(".tag.good", has_text="reviewed")).to_be_visible()
        page.get_by_role("link", name="Edit this test").last.click()
        expect(page.get_by_text("entropy 0.971")).to_be_visible()
        page.get_by_label("Threshold on humidity").fill("86")
        click_button(page, "Preview")
        expect(page.get_by_text("1 of 14 source rows changes decision")).to_be_visible()
        click_button(page, "Save as a new version")

        # Promotion requires approval by a second user.
        page.get_by_label("Reason").fill("Mine is fine")
        click_button(page, "Put live")
        expect(page.get_by_role("alert")).to_contain_text("someone other than author")
        click_button(page, "Sign out")
        sign_in(page, keys["approver"])
        click_link(page, "version 2 awaits review")
        expect(page.get_by_text("3 rules kept, 2 added, 2 removed")).to_be_visible()
        for button_name in ("Approve", "Put live"):
            page.get_by_label("Reason").fill("Agreed")
            with page.expect_navigation():
                click_button(page, button_name)
        expect(page.get_by_role("row").nth(1)).to_contain_text("went live")

        # The API serves the new version, and the logged decision can be replayed on the old one.
        result = httpx2.post(
            f"{url}/v1/models/weather/decide",
            json={"outlook": "sunny", "humidity": 80},
            headers={"Authorization": f"Bearer {keys['author']}"},
            trust_env=False,
        ).json()
        assert (result["decision_id"], result["version"], result["decision"]) == ("1", 2, "yes")
        page.goto(f"{url}/decisions/1")
        page.get_by_label("Replay on").select_option("1")
        expect(page.get_by_text("gives another decision")).to_be_visible()


def test_markup_in_field_names_and_values_is_escaped(page):
    field_name = "<b id=x>纹理"
    value = '"><img id=x src=x onerror=alert(1)>'
    outcome = "</textarea><i id=x>"
    train_from_columns({field_name: [value, "清晰"] * 9, "y": [outcome, "好"] * 9}, "y", "模型")
    with run_server([RULEWOOD_EXECUTABLE, "serve"], stdout=subprocess.DEVNULL) as (_, url):
        page.goto(url)
        click_link(page, "模型")
        for tab in ("Report", "Tree", "Settings", "Rules"):
            click_link(page, tab)
            assert_rendered_as_text(page, field_name)

        page.locator("a.rule", has_text="img").click()
        page.get_by_label("Comment").fill(value)
        click_button(page, "Add comment")
        expect(page.get_by_role("cell", name=value).first).to_be_visible()
        assert_rendered_as_text(page, value)

        click_link(page, "Try")
        page.get_by_label(field_name).select_option(value)
        click_button(page, "Decide")
        assert_rendered_as_text(page, outcome)

        # The override lacks its closing quote, so the form is rendered again with an error.
        click_link(page, "Overrides")
        page.get_by_label("Overrides").fill(f"IF '{field_name}' = 清晰 THEN '{outcome}")
        click_button(page, "Preview")
        expect(page.get_by_role("alert")).to_be_visible()
        page.get_by_label("Overrides").press("End")
        page.keyboard.type("'")
        click_button(page, "Preview again")
        assert_rendered_as_text(page, "9 of 18 source rows change")
