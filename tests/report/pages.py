"""Read and work the report in a browser."""


def names(page):
    return page.locator("#panel tbody th").all_text_contents()


def column(page, title, within="#panel"):
    return page.locator(f"{within} table").evaluate(
        """(table, title) => {
          const at = [...table.rows[0].cells].findIndex((c) => c.firstChild.textContent === title);
          const texts = [...table.tBodies[0].rows].map((row) => row.cells[at].innerText);
          return texts.map((text) => text.replace(/\\s+/g, " ").replaceAll("\\u2212", "-"));
        }""",
        title,
    )


def sort_by(page, title):
    page.locator("#panel thead").get_by_role("button", name=title).first.click()


def switch(page, view):
    page.get_by_role("tab", name=view).click()


def each_view(page):
    for tab in page.get_by_role("tab").all():
        tab.click()
        yield tab.inner_text()


def lightness(page, selector):
    """Of the background as painted, from 0 to 255."""
    return page.locator(selector).evaluate_all(
        """(elements) => elements.map((element) => {
          const canvas = new OffscreenCanvas(1, 1).getContext("2d");
          canvas.fillStyle = getComputedStyle(element).backgroundColor;
          canvas.fillRect(0, 0, 1, 1);
          const [red, green, blue] = canvas.getImageData(0, 0, 1, 1).data;
          return (red + green + blue) / 3;
        })"""
    )


def download(page, within, format):
    """The text of the file that the menu under a table, or the link over a chart, gives."""
    within.evaluate("(part) => (part.open = true)")
    with page.expect_download() as started:
        within.get_by_role("button", name=f"Download {format}").click()
    return started.value.path().read_text(encoding="utf-8")


def follow(page, address):
    """Go to another place in the open page, and wait until it is drawn."""
    page.evaluate(
        """(address) => new Promise((drawn) => {
          addEventListener("hashchange", drawn, { once: true });
          location.hash = new URLSearchParams(address).toString();
        })""",
        address,
    )


def back(page):
    page.evaluate(
        """new Promise((drawn) => {
          addEventListener("hashchange", drawn, { once: true });
          history.back();
        })"""
    )
