"""Using the page as a person would."""


def settle(tab):
    tab.locator("#answers[aria-busy=false]").wait_for(state="attached")


def ask(tab, view=None, **fields):
    if view:
        tab.click(f"nav a[data-view={view}]")
        settle(tab)
    for name, value in fields.items():
        tab.fill(f"#{name}", value)
    tab.keyboard.press("Enter")
    settle(tab)


def visit(tab, address):
    tab.set_default_timeout(120_000)
    tab.goto(str(address))
    settle(tab)
    return tab


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()
