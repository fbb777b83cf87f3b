"""Chromium, signed in to a running system as a new admin."""

import secrets
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from benchmarks.running import System
from benchmarks.servers import find_program

QUIET = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_program("chromium"), args=QUIET)
        yield browser
        browser.close()


def signed_in_page(browser, url: str, link: str):
    page = browser.new_context(
        base_url=url, viewport={"width": 1280, "height": 800}, ignore_https_errors=True
    ).new_page()
    page.goto(link)
    page.get_by_label("Password").fill(secrets.token_hex())
    page.get_by_text("Continue").click()
    page.wait_for_url(f"{url}/")
    return page


@contextmanager
def browser_page(system: System):
    link = system.json("users", "invite", "tester", "--role", "admin")["link"]
    with chromium() as browser:
        yield signed_in_page(browser, system.url, link)
