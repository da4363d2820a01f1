"""Checks that hold for every page: no serious axe finding, and no sideways scrolling."""

from functools import cache
from pathlib import Path

THEMES = ("light", "dark")
SIZES = {"phone": {"width": 360, "height": 740}, "desktop": {"width": 1280, "height": 800}}

# Without `preload`, axe fetches nothing, so the page's own policy stays as strict as it is.
_RUN_AXE = """async (only) => {
  const runOnly = only ? { runOnly: only } : {};
  const { violations } = await axe.run(document, { preload: false, resultTypes: ["violations"], ...runOnly });
  return violations.flatMap((rule) =>
    rule.nodes
      .filter((node) => ["serious", "critical"].includes(node.impact))
      .map((node) => `${rule.id} at ${node.target}: ${node.failureSummary.replace(/\\s+/g, " ")}`));
}"""
_OVERHANG = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@cache
def _axe():
    return (Path(__file__).parent / "vendor/axe-core/axe.min.js").read_text()


def faults(page, rules=None):
    """What is wrong with the page as it is now. `rules` narrows axe to those."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ {_axe()} }}")  # Through the debugger, which the policy doesn't govern.
    found = page.evaluate(_RUN_AXE, rules)
    if (overhang := page.evaluate(_OVERHANG)) > 0:
        found.append(f"it scrolls sideways by {overhang} px")
    return found


def faults_in_every_look(page):
    """`faults` at both widths and in both themes. It leaves the page light and wide."""
    found = []
    for size, viewport in SIZES.items():
        page.set_viewport_size(viewport)
        for theme in reversed(THEMES):
            page.emulate_media(color_scheme=theme)
            page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
            # A theme changes nothing but colours.
            rules = ["color-contrast", "link-in-text-block"] if theme == "dark" else None
            found += [f"{size}, {theme}: {fault}" for fault in faults(page, rules)]
    return found
